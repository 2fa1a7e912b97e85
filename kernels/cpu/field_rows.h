// Evaluates a SmoothField row by row, one axis at a time.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/smooth_field.h"

namespace starfeed::cpu {

// Everything is inlined, so that it is vectorised for the caller's target.
class FieldRows {
 public:
  explicit FieldRows(const SmoothField& field)
      : field_(field),
        plane_(field.values.size() / field.points[kZ]),
        row_(plane_.size() / field.points[kY]) {}

  [[gnu::always_inline]] void move_to(int z, int y) {
    if (z != z_) contract(kZ, z_ = z, field_.values, plane_);
    contract(kY, y, plane_, row_);
  }

  // `out` is a whole row.
  [[gnu::always_inline]] void add(int component, float* __restrict out) const {
    const size_t width = length(kX);
    for (int point = 0; point < field_.points[kX]; ++point) {
      const float value = row_[point * field_.components + component];
      const float* __restrict weights = &field_.weights[kX][point * width];
      for (size_t x = 0; x < width; ++x) out[x] += value * weights[x];
    }
  }

 private:
  size_t length(int axis) const { return field_.weights[axis].size() / field_.points[axis]; }

  [[gnu::always_inline]] void contract(int axis, int pixel, const std::vector<float>& from,
                                       std::vector<float>& to) const {
    const size_t stride = length(axis);
    std::fill(to.begin(), to.end(), 0.0F);
    for (int point = 0; point < field_.points[axis]; ++point) {
      const float weight = field_.weights[axis][point * stride + pixel];
      for (size_t i = 0; i < to.size(); ++i) to[i] += weight * from[point * to.size() + i];
    }
  }

  const SmoothField& field_;
  int z_ = -1;
  std::vector<float> plane_;
  std::vector<float> row_;
};

}  // namespace starfeed::cpu
