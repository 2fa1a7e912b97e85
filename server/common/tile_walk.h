// The tiles of a grid that starts at the origin.
#pragma once

#include "kernels/base/shape.h"

namespace starfeed {

// Calls visit(its place in the grid, its box) for each tile that meets `box`.
template <class Visit>
void for_each_tile(const Vec3& side, const Box& box, const Visit& visit) {
  const Vec3 first{box.lo[kZ] / side[kZ], box.lo[kY] / side[kY], box.lo[kX] / side[kX]};
  for_each_pixel({first, ceil_div(box.hi, side)}, [&](const Vec3& at) {
    visit(at, Box::at({at[kZ] * side[kZ], at[kY] * side[kY], at[kX] * side[kX]}, side));
  });
}

}  // namespace starfeed
