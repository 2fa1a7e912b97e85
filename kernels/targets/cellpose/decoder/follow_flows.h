// Turns predicted flows into objects: the pixels that flow to one place (Stringer et al. 2021).
#pragma once

#include <span>

#include "kernels/base/shape.h"

namespace starfeed::cellpose {

struct Foreground {
  int dimensions;
  Vec3 shape;
  std::span<const int64_t> pixels;  // Their flat indices, in order.
  const float* flows;               // Finite, and about 1 long, as [pixel][dimensions].
  const float* probabilities;       // One for each of the pixels.
};

// Over an object's pixels.
struct Sums {
  double area;
  double probability;
  std::array<double, 3> position;
};

// Labels the objects of `least_area` or more, in the order of their first pixels, and returns their
// number. Both arrays must be 0 at first, and `sums` needs room for a third of the pixels. The
// result does not depend on `threads`.
int decode(const Foreground& foreground, int64_t least_area, int threads, int32_t* labels,
           Sums* sums);

}  // namespace starfeed::cellpose
