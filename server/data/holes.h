#pragma once

#include "server/data/mask.h"

namespace starfeed {

// Gives each object the background that it encloses without the help of another object or of the
// image's edge. Of nested objects the innermost wins, and no label is overwritten.
void fill_holes(Mask& mask, int dimensions);

}  // namespace starfeed
