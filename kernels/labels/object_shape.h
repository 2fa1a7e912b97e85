// One labelled object of the data, with its holes filled, for a target to judge.
#pragma once

#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

struct ObjectShape {
  Vec3 image_shape;
  Box box;
  Vec3 centre;  // One of its pixels.
  int64_t pixels;
  bool may_be_misread;         // Loading has warned of its image.
  std::vector<bool> inside{};  // [z][y][x] of the box.

  bool holds(const Vec3& pixel) const {
    return !Box::at(pixel, {1, 1, 1}).intersect(box).empty() &&
           inside[flat_index(box.shape(), pixel[kZ] - box.lo[kZ], pixel[kY] - box.lo[kY],
                             pixel[kX] - box.lo[kX])];
  }
};

}  // namespace starfeed
