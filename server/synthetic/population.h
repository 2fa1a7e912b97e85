// Places the cells of a generated sample, and the things that are not cells.
#pragma once

#include "kernels/plan/scene.h"
#include "server/synthetic/scene_random.h"
#include "server/synthetic/style.h"

namespace starfeed {

// Returns the count of the labels. Precondition: the scene has its table.
int32_t populate(const Setting& setting, const Style& style, SceneRandom& random, Scene& scene);

}  // namespace starfeed
