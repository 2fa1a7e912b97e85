// A list of boxes of which no two overlap.
#pragma once

#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// The box grows to take in those that it meets, or would meet if it were larger by `reach`.
inline void add_joined(Box box, std::vector<Box>& boxes, const Vec3& reach = {}) {
  const auto joins = [&](const Box& other) {
    if (other.intersect(box.grown(reach)).empty()) return false;
    box.include(other);
    return true;
  };
  while (std::erase_if(boxes, joins) > 0) {
  }
  boxes.push_back(box);
}

}  // namespace starfeed
