// A smooth function over the patch, given by its values at a coarse grid of control points.
#pragma once

#include <array>
#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// A pixel's value is the sum over all points of their value times their three weights.
struct SmoothField {
  Vec3 points{1, 1, 1};
  int components = 1;
  std::vector<float> values;                  // [z][y][x][component]
  std::array<std::vector<float>, 3> weights;  // [axis][point][pixel]

  // Natural cubic splines through points that are spread evenly from the patch's first pixel to its
  // last. An axis has no more points than pixels. The values are 0.
  static SmoothField splines(const Vec3& points, const Vec3& patch, int components);

  double at(const Vec3& pixel, int component) const;
  // The component's magnitude stays below this everywhere.
  double bound(int component) const;
};

}  // namespace starfeed
