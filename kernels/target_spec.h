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

  // At [axis][n]: the squared length of n pixels, for n up to one more than the patch.
  std::array<std::vector<float>, 3> squared_lengths() const {
    std::array<std::vector<float>, 3> squares;
    for (int axis = 0; axis < 3; ++axis) {
      for (int n = 0; n < patch[axis] + 2; ++n) {
        const double length = n * anisotropy[axis];
        squares[axis].push_back(static_cast<float>(length * length));
      }
    }
    return squares;
  }
};

}  // namespace starfeed
