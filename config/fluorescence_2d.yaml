# 2D fluorescent nuclei, with the settings of StarDist's 2D example.
# Copy this file next to your `train` folder: relative paths start at the file's folder.
data:
  images: train/images
  masks: train/masks      # label images with the same names as the images
  validation: 0.15        # hold out this share of the files

batch_size: 4
patch_size: [256, 256]
n_rays: 32
grid: [2, 2]              # the network predicts at every second pixel

augment:
  - flip_rot90: {axes: YX}
  - intensity: {scale: [0.6, 2], shift: [-0.2, 0.2]}
  - noise: {sigma: [0, 0.02]}
