// What the microscope and its camera do to a scene, as ordinary intensity ops.
#pragma once

#include "server/synthetic/scene_random.h"
#include "server/synthetic/style.h"

namespace starfeed {

// They end on the scale of the data's images.
std::vector<IntensityOp> optics_ops(const Setting& setting, const Style& style,
                                    SceneRandom& random);

}  // namespace starfeed
