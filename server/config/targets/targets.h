// The targets that a recipe may name.
#pragma once

#include "server/config/targets/target_kind.h"
namespace starfeed {

// Add to it only before main().
std::vector<TargetKind>& target_kinds();

// In the order of target_kinds(), which is that of a batch's arrays.
Targets make_targets(const Recipe& recipe);

}  // namespace starfeed
