// Labels as runs along x, the form in which all later kernels read them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/base/shape.h"

namespace starfeed {

struct Run {
  int z;
  int y;
  int begin;
  int end;
  int32_t label;

  Box box() const { return {{z, y, begin}, {z + 1, y + 1, end}}; }
};

// Appends the longest stretches of equal, non-zero labels in row (z, y).
void append_runs(std::span<const int32_t> row, int z, int y, Buffer<Run>& runs);
// Lists those of all rows, in raster order.
void find_runs(std::span<const int32_t> labels, const Vec3& shape, Buffer<Run>& runs);

}  // namespace starfeed
