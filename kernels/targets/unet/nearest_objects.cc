#include "kernels/targets/unet/nearest_objects.h"

#include <cmath>

#include "kernels/base/cancellation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/targets/unet/nearest_objects.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::unet::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The least over rows [first, end) of the row plus the cost of its distance from `at`. `rows` is
// row `first`. Precondition: the width is a whole number of cache lines.
void relax(const float* rows, int64_t stride, int first, int end, int at, const float* costs,
           int width, float* out) {
  const hn::ScalableTag<float> d;
  for (int x = 0; x < width; x += static_cast<int>(hn::Lanes(d))) {
    auto least = hn::Set(d, HUGE_VALF);
    const float* row = rows + x;
    for (int i = first; i < end; ++i, row += stride)
      least = hn::Min(least, hn::Add(hn::Load(d, row), hn::Set(d, costs[std::abs(i - at)])));
    hn::Store(least, d, out + x);
  }
}

// It takes whole vectors, so `own` is far beyond the width, and the others have room.
void keep_nearest(const float* own, int32_t label, int width, float* nearest, float* second,
                  int32_t* labels) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  for (int x = 0; x < width; x += static_cast<int>(hn::Lanes(d))) {
    const auto added = hn::Load(d, own + x);
    const auto first = hn::LoadU(d, nearest + x);
    const auto next = hn::LoadU(d, second + x);
    const auto whose = hn::LoadU(di, labels + x);
    const auto is_same = hn::RebindMask(d, hn::Eq(whose, hn::Set(di, label)));
    hn::StoreU(hn::IfThenElse(is_same, next, hn::Min(next, hn::Max(first, added))), d, second + x);
    hn::StoreU(hn::Min(first, added), d, nearest + x);
    hn::StoreU(hn::IfThenElse(hn::RebindMask(di, hn::Lt(added, first)), hn::Set(di, label), whose),
               di, labels + x);
  }
}

void add_roots(const float* from, size_t count, float* to) {
  const hn::ScalableTag<float> d;
  for (size_t i = 0; i < count; i += hn::Lanes(d))
    hn::Store(hn::Add(hn::Sqrt(hn::Load(d, from + i)), hn::Sqrt(hn::Load(d, to + i))), d, to + i);
}

}  // namespace starfeed::unet::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::unet {
namespace {

constexpr int kLine = kCacheLine / sizeof(float);
// Finite, as some instruction sets' square root of infinity is not a number.
constexpr float kFar = 1e30F;

}  // namespace

HWY_EXPORT(relax);
HWY_EXPORT(keep_nearest);
HWY_EXPORT(add_roots);

std::span<const float> NearestObjects::gaps(std::span<const Run> runs,
                                            std::span<const Component> pieces, const Vec3& patch,
                                            const std::array<double, 3>& spacing, float widest) {
  costs_ = squared_lengths(patch, spacing);
  for (int axis = 0; axis < 3; ++axis)
    margin_[axis] = static_cast<int>(std::min<double>(widest / spacing[axis], patch[axis]));
  const size_t pixels = volume(patch);
  nearest_.assign(pixels + kLine, kFar);
  second_.assign(pixels + kLine, kFar);
  nearest_label_.assign(pixels + kLine, 0);
  for (const Component& piece : pieces) add_piece(runs, piece, patch);
  HWY_DYNAMIC_DISPATCH(add_roots)(nearest_.data(), pixels, second_.data());
  return std::span(second_).first(pixels);
}

void NearestObjects::add_piece(std::span<const Run> runs, const Component& piece,
                               const Vec3& patch) {
  const Box& own = piece.box;
  Box near = own;
  for (int axis = 0; axis < 3; ++axis) {
    near.lo[axis] = std::max(own.lo[axis] - margin_[axis], 0);
    near.hi[axis] = std::min(own.hi[axis] + margin_[axis], patch[axis]);
  }
  const int width = near.shape()[kX];
  const int padded = round_up(width, kLine);
  const int64_t own_plane = int64_t{own.shape()[kY]} * padded;
  const int64_t near_plane = int64_t{near.shape()[kY]} * padded;

  along_x_.assign(own.shape()[kZ] * own_plane, kFar);
  for (const uint32_t i : piece.runs) {
    const Run& run = runs[i];
    float* row = &along_x_[(run.z - own.lo[kZ]) * own_plane + int64_t{run.y - own.lo[kY]} * padded];
    const int end = std::min(run.end + margin_[kX], near.hi[kX]);
    for (int x = std::max(run.begin - margin_[kX], near.lo[kX]); x < end; ++x) {
      float& least = row[x - near.lo[kX]];
      least = std::min(least, costs_[kX][std::max({run.begin - x, x - run.end + 1, 0})]);
    }
  }

  // `rows` is the box's first along the axis.
  const auto relax_along = [&](int axis, const float* rows, int64_t stride, int at, float* out) {
    const int first = std::max(own.lo[axis], at - margin_[axis]);
    const int end = std::min(own.hi[axis], at + margin_[axis] + 1);
    HWY_DYNAMIC_DISPATCH(relax)
    (rows + (first - own.lo[axis]) * stride, stride, first, end, at, costs_[axis].data(), padded,
     out);
  };
  along_y_.resize(own.shape()[kZ] * near_plane);
  for (int z = 0; z < own.shape()[kZ]; ++z) {
    throw_if_cancelled();
    for (int y = 0; y < near.shape()[kY]; ++y) {
      relax_along(kY, &along_x_[z * own_plane], padded, near.lo[kY] + y,
                  &along_y_[z * near_plane + int64_t{y} * padded]);
    }
  }
  row_.resize(padded);
  for (int z = near.lo[kZ]; z < near.hi[kZ]; ++z) {
    throw_if_cancelled();
    for (int y = near.lo[kY]; y < near.hi[kY]; ++y) {
      relax_along(kZ, &along_y_[int64_t{y - near.lo[kY]} * padded], near_plane, z, row_.data());
      const int64_t at = flat_index(patch, z, y, near.lo[kX]);
      HWY_DYNAMIC_DISPATCH(keep_nearest)
      (row_.data(), piece.label, width, &nearest_[at], &second_[at], &nearest_label_[at]);
    }
  }
}

}  // namespace starfeed::unet
#endif
