// A list of boxes of which no two overlap.
#pragma once

#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// The box grows to take in those that it meets.
inline void add_joined(Box box, std::vector<Box>& boxes) {
  const auto joins = [&](const Box& other) {
    if (other.intersect(box).empty()) return false;
    box.include(other);
    return true;
  };
  while (std::erase_if(boxes, joins) > 0) {
  }
  boxes.push_back(box);
}

}  // namespace starfeed
