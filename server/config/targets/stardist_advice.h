// Which grid and rays suit the objects, along the lines of StarDist's examples.
#pragma once

#include "server/config/targets/target_kind.h"

namespace starfeed::stardist {

Advice propose(const TrainingObjects& objects, Recipe& recipe);
Advice judge(const TrainingObjects& objects, const Recipe& recipe);

}  // namespace starfeed::stardist
