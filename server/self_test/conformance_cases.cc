#include "server/self_test/conformance_cases.h"

namespace starfeed {
namespace {

std::vector<ConformanceCase> cases_for_targets() {
  const std::string plain_steps =
      "augment: [flip_rot90, {intensity: {p: 0.8}}, {noise: {sigma: [0.1, 1], p: 0.8}}]";
  return {
      {"2D, flips and noise",
       {{1, 150, 140}, 3, 1, Buffer<uint8_t>(), 200, {1, 4, 4}, true},
       "patch_size: [20, 26], grid: [2, 2], n_rays: 16, " + plain_steps},
      {"2D, tied rays, three channels",
       {{1, 40, 40}, 1, 3, Buffer<int16_t>(), 300, {1, 3, 3}, true},
       "patch_size: [11, 15], n_rays: 12, batch_size: 2, " + plain_steps},
      {"2D, mirrored border",
       {{1, 5, 9}, 1, 2, Buffer<float>(), 3, {1, 2, 2}, false},
       "patch_size: [16, 12], grid: [4, 1], n_rays: 7, batch_size: 2, augment: [flip_rot90]"},
      {"2D, no target",
       {{1, 20, 20}, 1, 1, Buffer<uint8_t>(), 9, {1, 3, 3}, true},
       "patch_size: [9, 10], targets: [], batch_size: 2, " + plain_steps},
      {"2D, ignored border",
       {{1, 5, 9}, 1, 1, Buffer<int8_t>(), 3, {1, 2, 2}, false},
       "patch_size: [8, 12], n_rays: 5, batch_size: 2, border: ignore, augment: [flip_rot90]"},
      {"2D, one object of over 255 steps",
       {{1, 2, 320}, 1, 1, Buffer<uint16_t>(), 1, {1, 900, 900}, false},
       "patch_size: [2, 320], grid: [2, 16], n_rays: 4, batch_size: 1"},
      {"2D, over 65535 objects",
       {{1, 260, 260}, 1, 1, Buffer<uint8_t>(), 0, {}, false},
       "patch_size: [8, 8], n_rays: 3, batch_size: 1"},
      {"3D, anisotropic",
       {{20, 36, 36}, 1, 1, Buffer<uint16_t>(), 70, {2, 4, 4}, true},
       "patch_size: [6, 12, 10], grid: [1, 2, 2], anisotropy: [2.3, 1, 1.1], n_rays: 24, "
       "batch_size: 2, " +
           plain_steps},
      {"3D, explicit rays, all turns",
       {{9, 9, 9}, 1, 2, Buffer<float>(), 5, {3, 3, 3}, false},
       "patch_size: [4, 6, 11], grid: [2, 1, 1], rays: [[0.5, -0.5, 1], [0, 2.5, 0.25], [-1, 0, "
       "0]], batch_size: 3, augment: [{flip_rot90: {axes: ZYX}}]"},
      {"3D, an object that fills the patch",
       {{5, 5, 5}, 1, 1, Buffer<uint8_t>(), 1, {99, 99, 99}, false},
       "patch_size: [3, 4, 5], anisotropy: [3, 1, 1], n_rays: 4, batch_size: 1"},
      {"2D, warps, classes and shape completion",
       {{1, 20, 140}, 2, 2, Buffer<uint8_t>(), 60, {1, 3, 3}, true},
       "patch_size: [16, 20], grid: [2, 4], n_rays: 6, batch_size: 2, n_classes: 1, "
       "shape_completion: true, completion_crop: 4, augment: [rotate, flip_rot90, scale, shear, "
       "translate]"},
      {"3D, warps, ignored border",
       {{18, 12, 34}, 1, 1, Buffer<int16_t>(), 20, {2, 3, 3}, false},
       "patch_size: [4, 8, 6], anisotropy: [2, 1, 1], n_rays: 4, batch_size: 2, n_classes: 1, "
       "border: ignore, augment: [{flip: {axes: ZYX}}, {rotate: {axes: ZYX}}, scale, translate]"},
      {"2D, the other targets, with shape completion",
       {{1, 30, 40}, 1, 1, Buffer<uint8_t>(), 30, {1, 3, 4}, true},
       "patch_size: [12, 14], n_rays: 3, batch_size: 2, n_classes: 1, shape_completion: true, "
       "completion_crop: 2, targets: [stardist, cellpose, hover, unet], unet_weights: {sigma: 1}, "
       "augment: [rotate]"},
      {"2D, flows in an object that several work-groups share",
       {{1, 4, 70}, 1, 1, Buffer<uint8_t>(), 1, {1, 99, 99}, false},
       "patch_size: [2, 66], batch_size: 1, targets: [cellpose, hover]"},
      {"3D, the other targets",
       {{6, 8, 9}, 1, 1, Buffer<uint8_t>(), 7, {1, 2, 2}, true},
       "patch_size: [3, 5, 6], anisotropy: [2, 1, 1], batch_size: 2, targets: [cellpose, unet]"},
  };
}

std::vector<ConformanceCase> cases_for_steps() {
  return {
      {"2D, shrinking, and object steps",
       {{1, 40, 40}, 2, 2, Buffer<uint8_t>(), 20, {1, 2, 2}, true},
       "patch_size: [12, 10], n_rays: 3, batch_size: 2, border: ignore, augment: [rotate, {scale: "
       "{factor: [0.3, 0.6]}}, paste_objects, {object_intensity: {p: 0.5}}]",
       kSmallPatchTolerance},
      {"2D, reflections of a warp",
       {{1, 7, 9}, 1, 1, Buffer<uint8_t>(), 5, {1, 2, 2}, true},
       "patch_size: [18, 20], n_rays: 3, batch_size: 2, targets: [stardist, hover], augment: "
       "[rotate]",
       kSmallPatchTolerance},
      {"2D, holes",
       {{1, 16, 18}, 1, 1, Buffer<uint8_t>(), 5, {1, 4, 4}, true, true},
       "patch_size: [14, 20], n_rays: 3, batch_size: 2, shape_completion: true, completion_crop: "
       "1, targets: [stardist, hover]"},
      {"2D, contrast beside padding",
       {{1, 5, 9}, 1, 2, Buffer<uint8_t>(), 5, {1, 2, 2}, true},
       "patch_size: [8, 12], n_rays: 3, batch_size: 2, border: ignore, augment: [contrast]",
       kSmallPatchTolerance},
      {"3D, shrinking",
       {{10, 14, 14}, 1, 1, Buffer<uint16_t>(), 5, {2, 3, 3}, false},
       "patch_size: [3, 4, 5], n_rays: 4, batch_size: 1, augment: [{scale: {factor: 0.5}}]",
       kSmallPatchTolerance},
      {"2D, pointwise steps",
       {{1, 20, 20}, 1, 3, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [9, 10], grid: [1, 2], n_rays: 3, batch_size: 2, augment: [{poisson: {photons: "
       "[5, 50]}}, {gamma: {gamma: [1, 2], per_channel: true}}, illumination, {invert: {channels: "
       "[1]}}, {cutout: {size: [2, 4]}}, {drop_channels: {p: 0.5}}, clip]",
       kSmallPatchTolerance},
      // Apart from `poisson`, whose allowance for ties would hide a pixel that is wrongly hit.
      {"2D, salt and pepper",
       {{1, 20, 20}, 1, 2, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [9, 10], grid: [1, 2], n_rays: 3, batch_size: 2, augment: [{salt_and_pepper: "
       "{share: [0.2, 0.8], low: -2, high: 3, per_channel: true}}]"},
      {"3D, filters",
       {{8, 10, 10}, 1, 2, Buffer<float>(), 5, {2, 3, 3}, false},
       "patch_size: [5, 6, 8], grid: [1, 2, 8], n_rays: 4, batch_size: 2, augment: [{blur: {sigma: "
       "[0, 1], p: 0.7}}, depth_attenuation, {one_of: [sharpen, contrast]}, {contrast: {channels: "
       "[1]}}, low_resolution, drop_planes]",
       kSmallPatchTolerance},
      {"3D, elastic, by CLBlast",
       {{8, 10, 10}, 1, 1, Buffer<uint8_t>(), 5, {2, 3, 3}, false},
       "patch_size: [4, 6, 8], grid: [1, 2, 2], n_rays: 4, batch_size: 2, augment: [rotate, "
       "{elastic: {points: [2, 4], amount: 2, p: 0.7}}, {elastic: {points: 2, amount: 1, p: 0.7}}]",
       kSmallPatchTolerance},
      {"2D, colour, and elastic by CLBlast",
       {{1, 20, 20}, 1, 4, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [6, 8], n_rays: 3, batch_size: 1, augment: [{elastic: {amount: 2}}, "
       "{intensity: {shift: 0.3}}, "
       "{stain: {channels: [3, 0, 1]}}, {hue_saturation: {channels: [0, 1, 2]}}, shuffle_channels]",
       kSmallPatchTolerance},
      {"2D, wide filters, by clFFT",
       {{1, 20, 20}, 1, 1, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [4, 4], n_rays: 3, batch_size: 1, augment: [{sharpen: {sigma: {x: [1, 8.5]}}}, "
       "{defocus: {radius: 2}}]",
       kSmallPatchTolerance},
      {"3D, point-spread function, by clFFT",
       {{8, 10, 10}, 1, 1, Buffer<uint8_t>(), 5, {2, 3, 3}, false},
       "patch_size: [2, 4, 4], n_rays: 4, batch_size: 1, augment: [{psf: {lateral: 1.4, axial: "
       "2}}]",
       kSmallPatchTolerance},
  };
}

std::vector<ConformanceCase> cases_for_generated_cells() {
  return {
      {"2D, generated cells of all looks, beside files",
       {{1, 20, 20}, 1, 3, Buffer<uint8_t>(), 9, {1, 3, 3}, false},
       "patch_size: [11, 18], grid: [1, 2], n_rays: 3, batch_size: 5, seed: 3, "
       "augment: [intensity], synthetic: {share: 0.8, diameter: [6, 24], "
       "looks: [fluorescence, histology, phase_contrast, bright_field, membranes]}",
       kSmallPatchTolerance},
      {"3D, generated cells",
       {{8, 10, 10}, 1, 1, Buffer<uint8_t>(), 5, {2, 3, 3}, false},
       "patch_size: [5, 10, 8], grid: [1, 2, 2], anisotropy: [2, 1, 1], n_rays: 4, batch_size: 1, "
       "synthetic: {share: 1, diameter: 6}",
       kSmallPatchTolerance},
  };
}

}  // namespace

std::vector<ConformanceCase> conformance_cases() {
  std::vector<ConformanceCase> all = cases_for_targets();
  for (ConformanceCase& each : cases_for_steps()) all.push_back(std::move(each));
  for (ConformanceCase& each : cases_for_generated_cells()) all.push_back(std::move(each));
  return all;
}

}  // namespace starfeed
