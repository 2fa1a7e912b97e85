// The targets that a recipe may name.
#pragma once

#include "kernels/targets/target.h"
#include "server/config/recipe.h"

namespace starfeed {

struct TargetKind {
  std::string_view name;
  std::shared_ptr<const Target> (*make)(const Recipe&);
  bool brings_foreground = false;  // And with classes, `class_map`.
};

// Add to it only before main().
std::vector<TargetKind>& target_kinds();

// In the order of target_kinds(), which is that of a batch's arrays.
Targets make_targets(const Recipe& recipe);

}  // namespace starfeed
