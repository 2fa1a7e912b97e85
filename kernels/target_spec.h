#pragma once

#include <array>
#include <cmath>
#include <optional>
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
  std::optional<int> completion_crop{};  // With shape completion, in 2D. The grid divides it.
  bool with_classes = false;

  Vec3 crop() const { return {0, completion_crop.value_or(0), completion_crop.value_or(0)}; }
  // What the crop leaves of the patch.
  Vec3 inner() const { return {patch[kZ], patch[kY] - 2 * crop()[kY], patch[kX] - 2 * crop()[kX]}; }
  Vec3 grid_shape() const { return ceil_div(inner(), grid); }

  template <class T>
  void copy_inner(const T* whole, int channels, T* to) const {
    const Vec3 shape = inner();
    for (int z = 0; z < shape[kZ]; ++z) {
      for (int y = 0; y < shape[kY]; ++y) {
        const int64_t first = flat_index(patch, z, y + crop()[kY], crop()[kX]);
        to = std::copy_n(whole + first * channels, int64_t{shape[kX]} * channels, to);
      }
    }
  }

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
