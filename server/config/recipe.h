// The part of the config that says what a batch is, and that a client may override.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "kernels/targets/stardist/rays.h"
#include "server/config/steps/steps.h"

namespace starfeed {

inline constexpr int kMaxClasses = 1024;
inline constexpr int kLongestSide = 1 << 15;
inline constexpr int kMaxBatchSize = 4096;
inline constexpr int64_t kMaxPatchPixels = 1 << 27;

enum class Dtype { kFloat32, kFloat16 };

struct Sampling {
  enum class Images { kUniform, kByArea, kByObjects };
  enum class Windows { kUniform, kByLabelled };
  Images images = Images::kUniform;
  Windows windows = Windows::kUniform;
  double class_balance = 0;
};

struct UnetWeights {
  double w0 = 10;
  double sigma = 5;
};

namespace stardist {

inline constexpr int kMaxRays = 4096;

struct Settings {
  int ray_count = 0;
  std::vector<Ray> explicit_rays;
  Vec3 grid{1, 1, 1};
  bool shape_completion = false;
  int completion_crop = 32;
};

}  // namespace stardist

// The same patch as the image, under intensity steps of its own.
struct View {
  std::string name;
  std::vector<Step> steps;
};

struct Recipe : StepContext {
  uint64_t seed = 0;
  int batch_size = 4;
  double foreground_prob = 0.9;
  std::set<std::string, std::less<>> targets{"stardist"};
  stardist::Settings stardist;
  UnetWeights unet_weights;
  int64_t validation_patches = 0;  // 0 stands for one per validation image.
  int class_count = 0;
  Sampling sampling;
  // What shape completion crops off each side, with or without its target, so that the patches do
  // not depend on `targets`.
  int window_margin = 0;
  Border border = Border::kMirror;
  Dtype dtype = Dtype::kFloat32;
  Synthetic synthetic;
  std::vector<Step> augment;
  bool preset_is_chosen = false;  // By `augment: auto`.
  // Empty, or for each source any steps that replace `augment`.
  std::vector<std::optional<std::vector<Step>>> source_augment;
  std::vector<size_t> layers;  // Their places among the facts'.
  std::vector<View> views;

  const std::vector<Step>& steps_of(size_t source) const {
    return source < source_augment.size() && source_augment[source] ? *source_augment[source]
                                                                    : augment;
  }
  // Of the recipe, its sources and its views.
  std::vector<std::vector<Step>> step_lists() const {
    std::vector<std::vector<Step>> lists{augment};
    for (const auto& steps : source_augment) {
      if (steps) lists.push_back(*steps);
    }
    for (const View& view : views) lists.push_back(view.steps);
    return lists;
  }
  void use_steps(std::vector<Step> steps) {
    augment = std::move(steps);
    source_augment.clear();
  }
  bool has_target(std::string_view name) const { return targets.contains(name); }
};

}  // namespace starfeed
