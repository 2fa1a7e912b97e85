data:
  images: ../0.1/planes/images
  masks: ../0.1/planes/masks
  classes: ../0.1/planes/classes.csv
  axes: YXC
  mask_axes: YX
  mask_kind: labels
  ignore_label: 9
  nan: 0
  channels: [2, 1, 0]
  normalize: {pmin: 2, pmax: 99, joint: true}
  fill_holes: true
  validation: 0.3
  split_seed: 3
seed: 7
batch_size: 2
patch_size: [24, 24]
foreground_prob: 0.8
n_rays: 12
grid: [2, 2]
n_classes: 2
validation_patches: 3
sampling: {images: by_area}
shape_completion: true
completion_crop: 2
border: ignore
dtype: float32
augment:
  - flip: {axes: X}
  - flip_rot90
  - rotate: {degrees: [0, 90], p: 0.9}
  - scale: {factor: {y: 1.1, x: [0.9, 1.2]}}
  - shear
  - translate: {amount: [-2, 2]}
  - elastic: {points: 3, amount: 2}
  - hue_saturation
  - intensity: {scale: [0.8, 1.2], per_channel: true}
  - one_of: {steps: [blur, sharpen], p: 0.9}
  - defocus
  - illumination
  - low_resolution
  - cutout: {size: [2, 4]}
  - drop_channels: {p: 0.3}
  - noise
  - invert: {p: 0.5}
  - clip: {low: -1, high: 2}
