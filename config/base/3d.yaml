# The base model for volumes is trained on these batches, by `./run base-model 3d`.
patch_size: [40, 40, 40]
batch_size: 2
synthetic: {share: 1, diameter: [9, 26], noise: [0.01, 0.35]}
augment:
  # Volumes are resampled to cubic voxels, which leaves them coarse along Z.
  - low_resolution: {factor: {z: [1, 4]}, p: 0.7}
  - gamma: {gamma: {log: [0.7, 1.4]}, p: 0.3}
  - intensity: {scale: {log: [0.7, 1.4]}, shift: [-0.1, 0.1], p: 0.5}
