data:
  images: slides
  masks: outlines
  regions: [Training]
  cell_part: nucleus
  pixel_size: 0.25
  test: {images: test/slides, masks: test/outlines}
patch_size: [64, 64]
share_data: true
cache_dir: cache
