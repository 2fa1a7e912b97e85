// The labels of the copies of objects that Border::kMirror shows beyond the image's edges.
//
// Along each axis, the image is reflection 0. Those after it are 1, 2 and so on, and those before
// it are negative.
#pragma once

#include <algorithm>
#include <compare>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/plan/labels.h"

namespace starfeed {

// Two reflections share a pixel, which counts for the one that is nearer to the image.
constexpr int reflection_at(int position, int size) {
  if (size == 1 || position == 0) return 0;
  return position < 0 ? -ceil_div(-position, size - 1) : (position - 1) / (size - 1);
}

// In a warp, a reflection ends this far beyond that pixel's centre. It is less than half, so that
// no rounding takes the next pixel for a part of it.
inline constexpr float kReflectionOverhang = 7.0F / 16;

struct Reflections {
  // The OpenCL kernels read it as five words.
  struct Copy {
    int32_t object;
    Vec3 reflection;
    int32_t label;

    auto operator<=>(const Copy&) const = default;
  };

  std::vector<Copy> copies;  // Ascending. An object that is not listed is ignored.
  // The new labels follow the source's. These are the objects that they are copies of.
  std::vector<int32_t> originals;
  int64_t first_id = 0;          // Of the first new label. The others count up from it.
  std::vector<int32_t> classes;  // By label, old or new. Empty if the data has none.

  // Keeps the label's marks. Precondition: it is an object's, and the reflection is not the image.
  int32_t label_in(const Vec3& reflection, int32_t label) const {
    const Copy least{without_mark(label), reflection, 0};
    const auto found = std::lower_bound(copies.begin(), copies.end(), least);
    if (found == copies.end() || found->object != least.object || found->reflection != reflection)
      return kIgnoreLabel;
    return found->label + marks_of(label);
  }
};

}  // namespace starfeed
