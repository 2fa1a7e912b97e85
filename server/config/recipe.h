// The part of the config that says what a batch is, and that a client may override.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/geometry.h"
#include "kernels/target_spec.h"
#include "server/config/setting.h"
#include "server/config/steps.h"

namespace starfeed {

using Anisotropy = std::array<double, 3>;

inline constexpr int kMostClasses = 1024;
inline constexpr int kMostRays = 4096;
inline constexpr int kMostBatchSize = 4096;
inline constexpr int64_t kMostPatchPixels = 1 << 27;

enum class Dtype { kFloat32, kFloat16 };

struct Sampling {
  enum class Images { kUniform, kByArea, kByObjects };
  Images images = Images::kUniform;
  double class_balance = 0;
};

// What a recipe needs to know of the data. Before that is loaded, the defaults stand in.
struct DataFacts {
  std::optional<int> dimensions{};
  std::optional<Anisotropy> anisotropy = Anisotropy{1, 1, 1};  // Absent if there is no object.
  std::optional<int> channels{};
  bool has_classes = false;
  std::vector<std::string> psf_names{};
};

struct Recipe {
  DataFacts facts;  // That it was read for.
  uint64_t seed = 0;
  int batch_size = 4;
  int dimensions = 2;
  Vec3 patch{1, 1, 1};
  double foreground_prob = 0.9;
  int ray_count = 0;
  std::vector<Ray> explicit_rays;
  Vec3 grid{1, 1, 1};
  Anisotropy anisotropy{1, 1, 1};
  bool anisotropy_is_measured = false;
  int64_t validation_patches = 0;  // 0 stands for one per validation image.
  int class_count = 0;
  Sampling sampling;
  bool shape_completion = false;
  int completion_crop = 32;
  int window_margin = 0;  // What will be cropped off each side, here or by the client.
  Border border = Border::kMirror;
  Dtype dtype = Dtype::kFloat32;
  std::vector<Step> augment;

  TargetSpec target_spec() const;
  // A pixel's size, in pixels of the finest axis.
  Vector spacing() const;

  // The axes that users see: without Z in 2D.
  std::span<const int> spatial(const Vec3& all) const { return std::span(all).last(dimensions); }
};

// Reads the recipe's keys of a map, and leaves any others alone.
Recipe read_recipe(const Setting& map, const DataFacts& facts = {});

// A JSON object that reads back as the same recipe.
std::string recipe_json(const Recipe& recipe);

constexpr int usual_ray_count(int dimensions) { return dimensions == 2 ? 32 : 96; }

std::string_view dtype_name(Dtype dtype);

}  // namespace starfeed
