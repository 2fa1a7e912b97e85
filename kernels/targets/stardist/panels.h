// The probabilities, the polygons that the distances give, and the classes.
#pragma once

#include "kernels/targets/panel.h"
#include "kernels/targets/stardist/spec.h"

namespace starfeed::stardist {

// `spec` must outlive them.
std::vector<Panel> panels_of(const Spec& spec);

}  // namespace starfeed::stardist
