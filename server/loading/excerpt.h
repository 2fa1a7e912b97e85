// The part of a large pair that is loaded as one piece.
#pragma once

#include "kernels/base/shape.h"

namespace starfeed {

// From here on, a file counts as large, and so does a frame.
inline constexpr int64_t kLargePixels = int64_t{1} << 26;

// Under a 2D patch, Z counts the planes, or the time points of a file that has no planes.
struct Excerpt {
  // It is this wide to leave no padding.
  enum class Kind : int {
    kAsLabelled,
    kPartial,  // Nobody has said where its 0 is background.
    kStandIn,  // For a mask without any label. It is all ignored, and so is left out.
  };

  int time = 0;
  Box box;
  Kind kind = Kind::kAsLabelled;
};

}  // namespace starfeed
