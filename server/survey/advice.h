// Chooses a recipe that fits the data, along the lines of StarDist's examples.
#pragma once

#include "server/survey/survey.h"

namespace starfeed {

// Sets the patch, batch, grid, rays, anisotropy and classes. Precondition: the survey has an
// object.
Recipe advise(const Dataset& data, const Survey& survey);

}  // namespace starfeed
