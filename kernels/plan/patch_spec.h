#pragma once

#include "kernels/base/shape.h"

namespace starfeed {

// What all patches of a stream have in common.
struct PatchSpec {
  int dimensions = 2;
  Vec3 shape{1, 1, 1};
};

}  // namespace starfeed
