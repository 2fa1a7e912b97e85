// OpenCV gives the same bytes everywhere only with its slowest instructions, so the filters that
// most generated samples need are here.
#include "kernels/cpu/filters.h"

#include "kernels/cpu/reproducible_math.h"
#include "kernels/plan/geometry.h"

#define HWY_TARGET_INCLUDE "kernels/cpu/filters.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Several vectors at once, because each sum is a chain.
template <int kVectors, class Tag>
HWY_INLINE void weigh_from(int64_t& x, Tag d, std::span<const float> taps, const float* const* rows,
                           int64_t width, float* out) {
  constexpr int64_t kLanes = hn::MaxLanes(Tag());
  for (; x + kVectors * kLanes <= width; x += kVectors * kLanes) {
    hn::Vec<Tag> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (size_t k = 0; k < taps.size(); ++k) {
      for (int i = 0; i < kVectors; ++i) {
        const auto values = hn::LoadU(d, rows[k] + x + i * kLanes);
        sums[i] = hn::Add(sums[i], hn::Mul(hn::Set(d, taps[k]), values));
      }
    }
    for (int i = 0; i < kVectors; ++i) hn::StoreU(sums[i], d, out + x + i * kLanes);
  }
}

// out[x] is the sum of taps[k] * rows[k][x].
void weigh(std::span<const float> taps, const float* const* rows, int64_t width, float* out) {
  int64_t x = 0;
  weigh_from<4>(x, hn::CappedTag<float, 16>(), taps, rows, width, out);
  weigh_from<1>(x, hn::CappedTag<float, 16>(), taps, rows, width, out);
  weigh_from<1>(x, hn::CappedTag<float, 1>(), taps, rows, width, out);
}

// Along Y and X, for the rows [begin, end) of all planes.
void blur_in_plane(const Blur& op, const ChannelView& view, int64_t begin, int64_t end,
                   float* out) {
  const int height = view.shape[kY];
  const int width = view.shape[kX];
  const auto up = static_cast<int>(op.taps[kY].size() / 2);
  const auto left = static_cast<int>(op.taps[kX].size() / 2);
  Buffer<float> padded(width + 2 * left);
  float* middle = &padded[left];
  std::vector<const float*> rows(op.taps[kY].size());
  std::vector<const float*> shifted(op.taps[kX].size());
  for (size_t k = 0; k < shifted.size(); ++k) shifted[k] = &padded[k];
  for (int64_t row = begin; row < end; ++row) {
    const auto y = static_cast<int>(row % height);
    for (int k = -up; k <= up; ++k)
      rows[k + up] = view.values + (row - y + mirror(y + k, height)) * width;
    weigh(op.taps[kY], rows.data(), width, middle);
    for (int k = 1; k <= left; ++k) {
      middle[-k] = middle[mirror(-k, width)];
      middle[width - 1 + k] = middle[mirror(width - 1 + k, width)];
    }
    weigh(op.taps[kX], shifted.data(), width, out + row * width);
  }
}

// Finishes those rows: blurs along Z, and mixes the result in.
void mix_in_blur(const Blur& op, const ChannelView& view, int64_t begin, int64_t end,
                 const float* in_plane) {
  const auto [depth, height, width] = view.shape;
  const auto reach = static_cast<int>(op.taps[kZ].size() / 2);
  const float mix = op.mix;
  Buffer<float> sums(width);
  std::vector<const float*> rows(op.taps[kZ].size());
  for (int64_t row = begin; row < end; ++row) {
    const auto z = static_cast<int>(row / height);
    for (int k = -reach; k <= reach; ++k)
      rows[k + reach] = in_plane + (row + int64_t{mirror(z + k, depth) - z} * height) * width;
    if (reach > 0) weigh(op.taps[kZ], rows.data(), width, sums.data());
    const float* HWY_RESTRICT blurred = reach > 0 ? sums.data() : rows[0];
    float* HWY_RESTRICT values = view.values + row * width;
    for (int x = 0; x < width; ++x) values[x] = saturate((1 - mix) * values[x] + mix * blurred[x]);
  }
}

// to = (from - origin) * scale + shift
void rescale(const float* from, float origin, ScaleShift op, int64_t count, float* to) {
  for (int64_t i = 0; i < count; ++i) to[i] = saturate((from[i] - origin) * op.scale + op.shift);
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(blur_in_plane);
HWY_EXPORT(mix_in_blur);
void apply_filter(const Blur& op, const ChannelView& view) {
  constexpr int64_t kProductsPerTask = 1 << 21;
  const int64_t rows = view.size() / view.shape[kX];
  const int64_t taps = std::ssize(op.taps[kZ]) + std::ssize(op.taps[kY]) + std::ssize(op.taps[kX]);
  const int64_t grain = ceil_div(kProductsPerTask, taps * view.shape[kX]);
  float* in_plane = view.scratch_of(0, view.size());
  view.pool.parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(blur_in_plane)(op, view, begin, end, in_plane);
  });
  view.pool.parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(mix_in_blur)(op, view, begin, end, in_plane);
  });
}

HWY_EXPORT(rescale);
void assign(const float* from, float origin, ScaleShift op, const ChannelView& view) {
  constexpr int64_t kValuesPerTask = 1 << 18;
  view.pool.parallel_for(view.size(), kValuesPerTask, [&](int64_t begin, int64_t end) {
    HWY_DYNAMIC_DISPATCH(rescale)(from + begin, origin, op, end - begin, view.values + begin);
  });
}

void apply_filter(const Stretch& op, const ChannelView& view) {
  const float* from = view.channels + op.from * view.size();
  float least = kLargestValue;
  float most = -kLargestValue;
  for (int i = 0; i < Stretch::kProbes; ++i) {
    const float value = from[Stretch::probe(i, view.size())];
    if (i < Stretch::kLowProbes) least = lesser(least, value);
    most = greater(most, value);
  }
  const float scale = (op.high - op.low) / greater(most - least, Stretch::kLeastRange);
  assign(from, least, {scale, op.low}, view);
}

}  // namespace starfeed::cpu
#endif
