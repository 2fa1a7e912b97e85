data:
  images: planes/images
  masks: planes/masks
  classes: planes/classes.csv
  class_names: [round, long]
  axes: YXC
  channels: grey
  normalize: {pmin: 2, pmax: 99}
  validation: {fold: 1, of: 3}
  groups: '^(\d+)'
  diameter: 8
seed: 7
batch_size: 2
patch_size: [16, 16]
targets: [stardist, cellpose, hover, unet]
unet_weights: {w0: 5, sigma: 2}
n_rays: 8
grid: [2, 2]
sampling: {windows: by_labelled, class_balance: 0.5}
augment:
  - rotate
  - scale: {diameter: [4, 9]}
  - paste_objects: {count: [1, 2]}
  - object_intensity
  - intensity: {scale: {log: [0.5, 2]}}
