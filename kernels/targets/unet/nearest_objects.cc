#include "kernels/targets/unet/nearest_objects.h"

#include <cmath>

#include "kernels/base/cancellation.h"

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

// It takes whole vectors, so `squares` is far beyond the width, and the others have room.
void keep_nearest(const float* squares, int32_t label, int width, float* nearest, float* second,
                  int32_t* labels) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  for (int x = 0; x < width; x += static_cast<int>(hn::Lanes(d))) {
    const auto added = hn::Load(d, squares + x);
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

}  // namespace

HWY_EXPORT(relax);
HWY_EXPORT(keep_nearest);
HWY_EXPORT(add_roots);

std::span<const float> NearestObjects::gaps(std::span<const Run> runs,
                                            std::span<const Component> pieces, const Vec3& patch,
                                            const Reach& reach) {
  const size_t pixels = volume(patch);
  nearest_.assign(pixels + kLine, kFar);
  second_.assign(pixels + kLine, kFar);
  nearest_label_.assign(pixels + kLine, 0);
  for (const Component& piece : pieces) add_piece(runs, piece, patch, reach);
  return add_distances(pixels);
}

std::span<const float> NearestObjects::gaps(std::span<const float> squares) {
  const size_t pixels = squares.size() / 2;
  for (Buffer<float>* each : {&nearest_, &second_}) each->assign(pixels + kLine, kFar);
  std::ranges::copy(squares.first(pixels), nearest_.begin());
  std::ranges::copy(squares.last(pixels), second_.begin());
  return add_distances(pixels);
}

std::span<const float> NearestObjects::add_distances(size_t pixels) {
  HWY_DYNAMIC_DISPATCH(add_roots)(nearest_.data(), pixels, second_.data());
  return std::span(second_).first(pixels);
}

void NearestObjects::add_piece(std::span<const Run> runs, const Component& piece, const Vec3& patch,
                               const Reach& reach) {
  const Box& box = piece.box;
  const Box near = box.grown(reach.margin).intersect({{}, patch});
  const int width = near.shape()[kX];
  const int padded = round_up(width, kLine);
  const int64_t box_plane = int64_t{box.shape()[kY]} * padded;
  const int64_t near_plane = int64_t{near.shape()[kY]} * padded;

  along_x_.assign(box.shape()[kZ] * box_plane, kFar);
  for (const uint32_t i : piece.runs) {
    const Run& run = runs[i];
    float* row = &along_x_[(run.z - box.lo[kZ]) * box_plane + int64_t{run.y - box.lo[kY]} * padded];
    const int end = std::min(run.end + reach.margin[kX], near.hi[kX]);
    for (int x = std::max(run.begin - reach.margin[kX], near.lo[kX]); x < end; ++x) {
      float& least = row[x - near.lo[kX]];
      least = std::min(least, reach.costs[kX][std::max({run.begin - x, x - run.end + 1, 0})]);
    }
  }

  // `rows` is the box's first along the axis.
  const auto relax_along = [&](int axis, const float* rows, int64_t stride, int at, float* out) {
    const int first = std::max(box.lo[axis], at - reach.margin[axis]);
    const int end = std::min(box.hi[axis], at + reach.margin[axis] + 1);
    HWY_DYNAMIC_DISPATCH(relax)
    (rows + (first - box.lo[axis]) * stride, stride, first, end, at, reach.costs[axis].data(),
     padded, out);
  };
  along_y_.resize(box.shape()[kZ] * near_plane);
  for (int z = 0; z < box.shape()[kZ]; ++z) {
    throw_if_cancelled();
    for (int y = 0; y < near.shape()[kY]; ++y) {
      relax_along(kY, &along_x_[z * box_plane], padded, near.lo[kY] + y,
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
