// Some whole rows of one plane of a patch: few enough to stay in the cache while they are made.
#pragma once

#include <cstdint>
#include <functional>

#include "kernels/base/shape.h"

namespace starfeed {

struct Strip {
  static constexpr int kRows = 16;

  int z;
  int top;   // kRows divides it.
  int rows;  // Fewer than kRows only at the end of a plane.
  int width;
  int64_t first;  // The number of its first pixel in the patch.
  float* values;  // [channel][y][x]
  int64_t channel_stride;
  int32_t* labels;  // [y][x]

  int64_t size() const { return int64_t{rows} * width; }
  float* channel(int which) const { return values + which * channel_stride; }
};

// Fills in a strip's values and labels. It keeps buffers, so each thread needs its own.
using StripReader = std::function<void(const Strip&)>;

}  // namespace starfeed
