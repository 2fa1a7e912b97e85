// The shapes and rays of StarDist's arrays.
#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/targets/stardist/rays.h"

namespace starfeed::stardist {

// All that StarDist's arrays depend on, besides the labels.
struct Spec {
  int dimensions = 2;
  Vec3 patch{1, 1, 1};
  Vec3 grid{1, 1, 1};  // Powers of two.
  std::array<double, 3> anisotropy{1, 1, 1};
  std::vector<Ray> rays;
  std::optional<int> completion_crop{};  // With shape completion, in 2D. The grid divides it.
  int class_count = 0;
  bool fills_holes = false;

  Vec3 crop() const { return {0, completion_crop.value_or(0), completion_crop.value_or(0)}; }
  // What the crop leaves of the patch.
  Vec3 inner() const { return cropped(patch, crop()); }
  Vec3 grid_shape() const { return ceil_div(inner(), grid); }

  // At [axis][n]: the patch's pixel whose class the grid's n-th has. StarDist reduces `prob_class`
  // with SciPy's zoom, which keeps the first and the last pixel.
  std::array<std::vector<int>, 3> class_pixels() const {
    std::array<std::vector<int>, 3> pixels;
    for (int axis = 0; axis < 3; ++axis) {
      const int count = grid_shape()[axis];
      const double step = count > 1 ? (inner()[axis] - 1.0) / (count - 1) : 0;
      for (int n = 0; n < count; ++n) {
        pixels[axis].push_back(crop()[axis] + static_cast<int>(std::floor(n * step + 0.5)));
      }
    }
    return pixels;
  }
};

}  // namespace starfeed::stardist
