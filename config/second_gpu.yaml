# yaml-language-server: $schema=starfeed.schema.json
# One GPU trains and another makes the batches. `starfeed bench` says whether that beats the CPU.
# Copy this file next to your `train` folder: relative paths start at the file's folder.
data_gen_device: opencl   # a GPU that is not training; `starfeed devices` lists them
training_devices: auto    # the first visible GPU, or those given to starfeed.pin_training_device

data:
  images: train/images
  masks: train/masks
  validation: 0.15

patch_size: [256, 256]
grid: [2, 2]
augment: [flip_rot90, intensity, noise]
