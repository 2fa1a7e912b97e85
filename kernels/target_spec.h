#pragma once

#include <array>
#include <vector>

#include "kernels/rays.h"
#include "kernels/shape.h"

namespace starfeed {

// All that the targets of a patch depend on, besides its labels.
struct TargetSpec {
  int dimensions = 2;
  Vec3 patch{1, 1, 1};
  Vec3 grid{1, 1, 1};  // Powers of two.
  std::array<double, 3> anisotropy{1, 1, 1};
  std::vector<Ray> rays;

  Vec3 grid_shape() const { return ceil_div(patch, grid); }
};

}  // namespace starfeed
