#pragma once

#include <array>
#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// At [axis][n]: the squared length of n pixels, for n up to one more than the patch.
using SquaredLengths = std::array<std::vector<float>, 3>;

inline SquaredLengths squared_lengths(const Vec3& patch, const std::array<double, 3>& anisotropy) {
  SquaredLengths squares;
  for (int axis = 0; axis < 3; ++axis) {
    for (int n = 0; n < patch[axis] + 2; ++n) {
      const double length = n * anisotropy[axis];
      squares[axis].push_back(static_cast<float>(length * length));
    }
  }
  return squares;
}

}  // namespace starfeed
