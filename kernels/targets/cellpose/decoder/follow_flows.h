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
};

// Writes a label for each of the pixels, or 0 where too few arrive. Labels go by the order of the
// objects' first pixels. The result does not depend on `threads`.
void decode(const Foreground& foreground, int threads, int32_t* labels);

}  // namespace starfeed::cellpose
