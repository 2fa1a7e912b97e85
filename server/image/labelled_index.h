// How many pixels of each block of a mask are not ignored.
#pragma once

#include <vector>

#include "server/image/mask.h"

namespace starfeed {

struct LabelledIndex {
  LabelledIndex() = default;
  explicit LabelledIndex(const Mask& mask);

  static Box box_of(const Vec3& shape, int64_t block);

  std::vector<uint16_t> counts;  // Empty if no pixel is ignored.
};

}  // namespace starfeed
