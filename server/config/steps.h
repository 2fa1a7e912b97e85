// The augmentation steps and their parameters. docs/architecture.md says how to add one.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>
#include <variant>
#include <vector>

#include "kernels/shape.h"
#include "server/config/setting.h"

namespace starfeed {

// A uniform draw per sample. A fixed number has low == high.
struct Range {
  double low;
  double high;
};

struct FlipRot90Step {
  static constexpr std::string_view kName = "flip_rot90";
  static constexpr bool kGeometric = true;
  std::vector<int> axes{kY, kX};  // Ascending.
};

struct IntensityStep {
  static constexpr std::string_view kName = "intensity";
  static constexpr bool kGeometric = false;
  Range scale{1, 1};
  Range shift{0, 0};
};

struct NoiseStep {
  static constexpr std::string_view kName = "noise";
  static constexpr bool kGeometric = false;
  Range sigma{0, 0.02};
};

struct Step {
  std::variant<FlipRot90Step, IntensityStep, NoiseStep> kind;
  double chance = 1;
};

struct Recipe;

// `recipe` has everything but its steps.
std::vector<Step> read_steps(const Setting& list, const Recipe& recipe);

nlohmann::ordered_json write_steps(const std::vector<Step>& steps);

}  // namespace starfeed
