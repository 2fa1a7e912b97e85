# The base model for images is trained on these batches, by `./run base-model 2d`.
patch_size: [128, 128]
batch_size: 6
synthetic: {share: 1, channels: 3}
augment:
  - one_of: {steps: [{low_resolution: {factor: [1, 2.5]}}, sharpen], p: 0.15}
  - gamma: {gamma: {log: [0.7, 1.4]}, p: 0.3}
  - intensity: {scale: {log: [0.7, 1.4]}, shift: [-0.1, 0.1], p: 0.5}
