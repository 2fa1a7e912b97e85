# The base model for images is trained on these batches, by `./run base-model 2d`.
patch_size: [128, 128]
batch_size: 6
synthetic: {share: 1, channels: 3}
augment:
  # Without these three, the network goes by the generator's colours, and misses real nuclei.
  - hue_saturation: {hue: [-40, 40], saturation: [0.1, 1.8], p: 0.7}
  - intensity: {scale: {log: [0.65, 1.5]}, shift: [-0.17, 0.17], per_channel: true, p: 0.65}
  - gamma: {gamma: {log: [0.7, 1.4]}, per_channel: true, p: 0.2}
  - one_of: {steps: [{low_resolution: {factor: [1, 2.5]}}, sharpen], p: 0.15}
  - gamma: {gamma: {log: [0.7, 1.4]}, p: 0.3}
  - intensity: {scale: {log: [0.7, 1.4]}, shift: [-0.1, 0.1], p: 0.5}
