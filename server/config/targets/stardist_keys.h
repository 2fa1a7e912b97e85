// The recipe's keys that concern StarDist's target alone. The last three are for its TargetKind.
#pragma once

#include "kernels/targets/stardist/spec.h"
#include "server/config/targets/target_kind.h"

namespace starfeed::stardist {

constexpr int usual_ray_count(int dimensions) { return dimensions == 2 ? 32 : 96; }

Spec spec_of(const Recipe& recipe);

std::shared_ptr<const Target> make(const Recipe& recipe);
std::vector<Key<Recipe>> keys();
void finish(const ConfigNode& map, Recipe& recipe);

}  // namespace starfeed::stardist
