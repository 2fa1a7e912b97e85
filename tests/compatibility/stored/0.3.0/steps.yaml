data:
  sources:
    - name: ours
      images: planes/images
      masks: planes/masks
      weight: 3
      normalize: {divide_by: 255}
      augment: [flip, stain, gamma]
    - name: theirs
      images: ../0.1/planes/images
      masks: ../0.1/planes/masks
      diameter: 8
  axes: YXC
  channels: rgb
  labelled: everything
  orientation: stored
seed: 7
batch_size: 6
patch_size: [16, 16]
n_rays: 8
grid: [2, 2]
augment:
  - rotate
  - elastic
  - contrast
  - salt_and_pepper
  - psf
