#include "server/image/axis_layout.h"

namespace starfeed {

int64_t AxisLayout::frame_count() const {
  int64_t count = 1;
  for (const Outer& axis : frames) count *= axis.size;
  return count;
}

AxisLayout AxisLayout::frame(int64_t number) const {
  AxisLayout one = *this;
  for (; !one.frames.empty(); one.frames.pop_back()) {
    one.first += number % one.frames.back().size * one.frames.back().stride;
    number /= one.frames.back().size;
  }
  return one;
}

bool AxisLayout::in_order() const {
  int64_t expected = 1;
  for (int axis = 3; axis >= 0; --axis) {
    const int size = axis == 3 ? channels : shape[axis];
    if (size > 1 && strides[axis] != expected) return false;
    expected *= size;
  }
  return first == 0 && picked.empty();
}

}  // namespace starfeed
