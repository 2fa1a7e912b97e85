// The outlines of a label image's objects, along the edges of their pixels.
#pragma once

#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// The upper left corner of a pixel.
struct Corner {
  int32_t label;  // 0 unless it begins a ring.
  Vec3 at;
};

// Each plane has its own rings. They run clockwise around an object, and the other way around a
// hole. Pixels that touch only at a corner are not joined.
std::vector<Corner> trace_outlines(const int32_t* labels, const Vec3& shape);

}  // namespace starfeed
