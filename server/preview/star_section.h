// The outline that a pixel's distances stand for, within a plane through that pixel.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/target_spec.h"

namespace starfeed {

// In 2D that is the polygon. In 3D it is a section of the polyhedron, whose faces are those of the
// rays' convex hull, as in StarDist.
class StarSection {
 public:
  StarSection(const TargetSpec& spec, int row_axis, int column_axis);

  // (row, column), from the pixel.
  std::vector<std::array<double, 2>> corners(std::span<const float> distances) const;

 private:
  // A direction in the plane is this sum of three rays.
  struct Spoke {
    std::array<double, 2> direction;
    std::array<size_t, 3> rays;
    std::array<double, 3> weights;
  };

  std::vector<Spoke> spokes_;
};

}  // namespace starfeed
