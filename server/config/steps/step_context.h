// What a step's parameters may depend on: the patch, and the data.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/plan/sample_plan.h"
#include "server/config/config_node.h"
#include "server/config/synthetic.h"

namespace starfeed {

using Anisotropy = std::array<double, 3>;

enum class ImageKind { kFluorescence, kHistology, kPhaseContrast };

struct SourceFacts {
  std::string name;  // Its own, or else its path if there are several.
  std::optional<ConfigNode> augment{};
  ImageKind kind = ImageKind::kFluorescence;
};

struct LayerFacts {
  std::string name;
  bool is_nearest = false;
  int channels = 1;
};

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
  bool targets_fill_holes = false;     // Those that need it do, unless data.fill_holes is set.
  bool has_files = true;               // Or else all samples are generated.
  CellTraits cells{};                  // Measured, and then widened.
  std::vector<SourceFacts> sources{};  // None, without a config's `data`.
  std::vector<LayerFacts> layers{};

  ImageKind kind_of(int source) const { return sources.empty() ? kind : sources[source].kind; }
  std::string class_name(int32_t number) const {
    if (number > 0 && number <= std::ssize(class_names)) return class_names[number - 1];
    return number == kNoClass ? "none" : std::to_string(number);
  }
};

struct StepContext {
  DataFacts facts;
  int dimensions = 2;
  Vec3 patch{1, 1, 1};
  Anisotropy anisotropy{1, 1, 1};
  bool anisotropy_is_measured = false;

  // A pixel's size, in pixels of the finest axis.
  Vector spacing() const {
    Anisotropy sizes = anisotropy;
    // Measured extents differ in Y and X by chance, where the pixels are square.
    if (anisotropy_is_measured) sizes[kY] = sizes[kX] = (sizes[kY] + sizes[kX]) / 2;
    const double finest = *std::min_element(sizes.begin(), sizes.end());
    return {sizes[kZ] / finest, sizes[kY] / finest, sizes[kX] / finest};
  }
  // The axes that users see: without Z in 2D.
  std::span<const int> spatial(const Vec3& all) const { return std::span(all).last(dimensions); }
};

}  // namespace starfeed
