data:
  images: s3://cells/slides
  masks: s3://cells/outlines
  unlabelled: more_slides
  class_names: [tumour]
  background: [stroma]
  layers:
    tissue: {files: tissue, interpolation: nearest}
patch_size: [64, 64]
synthetic:
  share: 0.5
  looks: [fluorescence]
  diameter: [9, 44]
  elongation: [1, 2.5]
  cover: [0.05, 0.9]
s3: {endpoint: "http://127.0.0.1:9000", anonymous: true}
storage_timeout: 30
cache_limit: 2GiB
cache_dir: cache
