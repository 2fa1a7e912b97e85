// Evaluates a SmoothField row by row, one axis at a time.
//
// Included once per instruction set, after highway.h, so it has no include guard.

#include <hwy/highway.h>

#include <vector>

#include "kernels/plan/smooth_field.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

class FieldRows {
 public:
  explicit FieldRows(const SmoothField& field) : field_(field), values_(field.values) {
    for (int axis = 0; axis < 3; ++axis)
      lengths_[axis] = field.weights[axis].size() / field.points[axis];
    values_.resize(values_.size() + kSlack);
    plane_.resize(field.values.size() / field.points[kZ] + kSlack);
    row_.resize((plane_.size() - kSlack) / field.points[kY] + kSlack);
  }

  // Adds the last kCount components of row (z, y), each to its own array.
  template <size_t kCount>
  HWY_INLINE void add(int z, int y, const std::array<float*, kCount>& out) {
    if (z != z_) contract(kZ, z_ = z, values_, plane_);
    contract(kY, y, plane_, row_);
    size_t x = 0;
    for (; x + hn::Lanes(Tag()) <= lengths_[kX]; x += hn::Lanes(Tag())) add_at(Tag(), x, out);
    for (; x < lengths_[kX]; ++x) add_at(hn::CappedTag<float, 1>(), x, out);
  }

 private:
  static constexpr size_t kSlack = 16;  // Lets contract() work in whole vectors.
  using Tag = hn::CappedTag<float, kSlack>;

  HWY_INLINE void contract(int axis, int pixel, const std::vector<float>& from,
                           std::vector<float>& to) const {
    const Tag d;
    const size_t count = to.size() - kSlack;
    for (size_t i = 0; i < count; i += hn::Lanes(d)) {
      auto sum = hn::Zero(d);
      for (int point = 0; point < field_.points[axis]; ++point) {
        const auto weight = hn::Set(d, field_.weights[axis][point * lengths_[axis] + pixel]);
        sum = hn::Add(sum, hn::Mul(weight, hn::LoadU(d, &from[point * count + i])));
      }
      hn::StoreU(sum, d, &to[i]);
    }
  }

  template <class D, size_t kCount>
  HWY_INLINE void add_at(D d, size_t x, const std::array<float*, kCount>& out) const {
    hn::Vec<D> sums[kCount];
    for (size_t i = 0; i < kCount; ++i) sums[i] = hn::LoadU(d, out[i] + x);
    const float* weights = &field_.weights[kX][x];
    const float* values = &row_[field_.components - kCount];
    for (int point = 0; point < field_.points[kX]; ++point, values += field_.components) {
      const auto weight = hn::LoadU(d, weights + point * lengths_[kX]);
      for (size_t i = 0; i < kCount; ++i)
        sums[i] = hn::Add(sums[i], hn::Mul(hn::Set(d, values[i]), weight));
    }
    for (size_t i = 0; i < kCount; ++i) hn::StoreU(sums[i], d, out[i] + x);
  }

  const SmoothField& field_;
  std::array<size_t, 3> lengths_{};
  int z_ = -1;
  std::vector<float> values_;
  std::vector<float> plane_;
  std::vector<float> row_;
};

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
