# 3D stacks whose planes lie further apart than their pixels, as in StarDist's 3D example.
# Copy this file next to your `train` folder: relative paths start at the file's folder.
data:
  images: train/images
  masks: train/masks      # label volumes with the same names as the images
  validation: 0.15        # hold out this share of the files

batch_size: 2
patch_size: [48, 96, 96]  # Z, Y, X
n_rays: 96
grid: [1, 2, 2]           # coarser along the finely sampled axes
anisotropy: auto          # from the objects' extents; or the voxel size, e.g. [2, 1, 1]

augment:
  - flip_rot90: {axes: YX}   # never Z: the microscope blurs differently along it
  - intensity: {scale: [0.6, 2], shift: [-0.2, 0.2]}
