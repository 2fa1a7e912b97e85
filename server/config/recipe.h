// The part of the config that says what a batch is, and that a client may override.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "kernels/plan/geometry.h"
#include "kernels/targets/stardist/spec.h"
#include "server/config/config_node.h"
#include "server/config/steps.h"

namespace starfeed {

using Anisotropy = std::array<double, 3>;

inline constexpr int kMaxClasses = 1024;
inline constexpr int kLongestSide = 1 << 15;
inline constexpr int kMaxBatchSize = 4096;
inline constexpr int64_t kMaxPatchPixels = 1 << 27;

enum class Dtype { kFloat32, kFloat16 };

struct Sampling {
  enum class Images { kUniform, kByArea, kByObjects };
  enum class Windows { kUniform, kByLabelled };
  Images images = Images::kUniform;
  std::optional<Windows> windows{};  // Left out unless it is set, which keeps old fingerprints.
  double class_balance = 0;
};

struct UnetWeights {
  double w0 = 10;
  double sigma = 5;
};

enum class ImageKind { kFluorescence, kHistology, kPhaseContrast };

// What a recipe needs to know of the data. Before that is loaded, the defaults stand in.
struct DataFacts {
  std::optional<int> dimensions{};
  std::optional<Anisotropy> anisotropy = Anisotropy{1, 1, 1};  // Absent if there is no object.
  std::optional<Anisotropy> stated_anisotropy{};               // By the files' voxel sizes.
  std::optional<int> channels{};
  bool has_classes = false;
  std::vector<std::string> psf_names{};
  ImageKind kind = ImageKind::kFluorescence;
  bool has_regions = false;
  std::vector<std::string> class_names{};
  bool targets_fill_holes = false;  // Those that need it do, unless data.fill_holes is set.
};

struct Recipe;

namespace stardist {

inline constexpr int kMaxRays = 4096;

struct Settings {
  int ray_count = 0;
  std::vector<Ray> explicit_rays;
  Vec3 grid{1, 1, 1};
  bool shape_completion = false;
  int completion_crop = 32;
};

constexpr int usual_ray_count(int dimensions) { return dimensions == 2 ? 32 : 96; }

Spec spec_of(const Recipe& recipe);

}  // namespace stardist

struct Recipe {
  DataFacts facts;  // That it was read for.
  uint64_t seed = 0;
  int batch_size = 4;
  int dimensions = 2;
  Vec3 patch{1, 1, 1};
  double foreground_prob = 0.9;
  std::set<std::string, std::less<>> targets{"stardist"};
  stardist::Settings stardist;
  UnetWeights unet_weights;
  Anisotropy anisotropy{1, 1, 1};
  bool anisotropy_is_measured = false;
  int64_t validation_patches = 0;  // 0 stands for one per validation image.
  int class_count = 0;
  Sampling sampling;
  // What shape completion crops off each side, with or without its target, so that the patches do
  // not depend on `targets`.
  int window_margin = 0;
  Border border = Border::kMirror;
  Dtype dtype = Dtype::kFloat32;
  std::vector<Step> augment;
  bool preset_is_chosen = false;  // By `augment: auto`.

  bool has_target(std::string_view name) const { return targets.contains(name); }
  // A pixel's size, in pixels of the finest axis.
  Vector spacing() const;

  // The axes that users see: without Z in 2D.
  std::span<const int> spatial(const Vec3& all) const { return std::span(all).last(dimensions); }
};

// Reads the recipe's keys of a map, and leaves any others alone.
Recipe read_recipe(const ConfigNode& map, const DataFacts& facts = {});

// A JSON object that reads back as the same recipe.
std::string recipe_json(const Recipe& recipe);

}  // namespace starfeed
