data:
  images: volumes/images
  masks: volumes/masks
  mask_kind: pieces
  axes: ZYX
  validation: {region: 0.3}
patch_size: [4, 8, 8]
batch_size: 1
targets: [cellpose, unet]
anisotropy: [2, 1, 1]
augment: fluorescence
