#include "kernels/cpu/expand.h"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/expand.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class T>
HWY_INLINE T from_float(float value) {
  if constexpr (std::is_same_v<T, Half>) {
    return to_half(value);
  } else {
    return value;
  }
}

// Whole cache lines bypass the cache, which spares reading them first.
HWY_INLINE void clear(void* start, size_t size) {
  auto* bytes = static_cast<uint8_t*>(start);
  if (size < 8 * kCacheLine) {
    std::memset(bytes, 0, size);
    return;
  }
  const hn::CappedTag<uint32_t, 16> d;
  const size_t head = -reinterpret_cast<uintptr_t>(bytes) % kCacheLine;
  const size_t body_end = size - (size - head) % kCacheLine;
  std::memset(bytes, 0, head);
  for (size_t i = head; i < body_end; i += hn::Lanes(d) * sizeof(uint32_t)) {
    hn::Stream(hn::Zero(d), d, reinterpret_cast<uint32_t*>(bytes + i));
  }
  std::memset(bytes + body_end, 0, size - body_end);
}

template <class Step, class T>
HWY_INLINE void look_up(const uint8_t* HWY_RESTRICT steps, const T* HWY_RESTRICT distances,
                        size_t rays, T* HWY_RESTRICT out) {
#pragma GCC unroll 8
  for (size_t ray = 0; ray < rays; ++ray) {
    Step count = 0;
    std::memcpy(&count, steps + ray * sizeof(Step), sizeof(Step));
    out[ray] = distances[count * rays + ray];
  }
}

// Expands pixels [begin, end). `ranks` holds the rank of each foreground span's first pixel.
template <class Step, class T>
HWY_NOINLINE void expand_range(const PackedTargets& packed, const std::vector<uint32_t>& ranks,
                               const T* distances, size_t begin, size_t end,
                               const DenseTargets<T>& out) {
  const size_t width = out.dist_and_mask.size() / out.prob.size();
  const size_t rays = width - 1;
  T* dense = out.dist_and_mask.data();
  std::fill(out.prob.begin() + begin, out.prob.begin() + end, T{0});

  const std::vector<Span>& spans = packed.foreground;
  auto span = std::partition_point(spans.begin(), spans.end(),
                                   [&](const Span& s) { return s.start + s.length <= begin; });
  size_t pixel = begin;
  for (; span != spans.end() && span->start < end; ++span) {
    const size_t first = std::max<size_t>(span->start, begin);
    const size_t last = std::min<size_t>(span->start + span->length, end);
    clear(dense + pixel * width, (first - pixel) * width * sizeof(T));
    size_t rank = ranks[span - spans.begin()] + (first - span->start);
    for (pixel = first; pixel < last; ++pixel, ++rank) {
      T* to = dense + pixel * width;
      look_up<Step>(&packed.steps[rank * rays * sizeof(Step)], distances, rays, to);
      out.prob[pixel] = to[rays] = from_float<T>(packed.prob[rank]);
      if (packed.dist_mask.empty()) continue;
      to[rays] = from_float<T>(packed.dist_mask[rank]);
      if (packed.dist_mask[rank] == 0) std::fill_n(to, rays, T{0});
    }
  }
  clear(dense + pixel * width, (end - pixel) * width * sizeof(T));
  hwy::FlushStream();
}

template <class T>
void expand_as(const PackedTargets& packed, const T* distances, ThreadPool& pool,
               const DenseTargets<T>& out) {
  std::vector<uint32_t> ranks(packed.foreground.size());
  for (size_t i = 1; i < ranks.size(); ++i) {
    ranks[i] = ranks[i - 1] + packed.foreground[i - 1].length;
  }
  constexpr int64_t kValuesPerTask = 1 << 20;
  const int64_t pixels = std::ssize(out.prob);
  const int64_t grain = 1 + kValuesPerTask / (std::ssize(out.dist_and_mask) / pixels);
  pool.parallel_for(pixels, grain, [&](int64_t begin, int64_t end) {
    packed.step_bytes == 2 ? expand_range<uint16_t>(packed, ranks, distances, begin, end, out)
                           : expand_range<uint8_t>(packed, ranks, distances, begin, end, out);
  });
  for (const Span& span : packed.ignored) {
    std::fill_n(&out.prob[span.start], span.length, from_float<T>(-1));
  }
}

void expand_floats(const PackedTargets& packed, const float* distances, ThreadPool& pool,
                   const DenseTargets<float>& out) {
  expand_as(packed, distances, pool, out);
}

void expand_halves(const PackedTargets& packed, const Half* distances, ThreadPool& pool,
                   const DenseTargets<Half>& out) {
  expand_as(packed, distances, pool, out);
}

void to_halves(const float* values, size_t count, Half* out) {
  size_t i = 0;
  // Without the F16C instructions, Highway truncates instead of rounding.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  const hn::ScalableTag<float> d;
  const hn::Rebind<hwy::float16_t, decltype(d)> halves;
  const hn::Rebind<Half, decltype(d)> bits;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    const auto finite =
        hn::Clamp(hn::LoadU(d, values + i), hn::Set(d, -kLargestHalf), hn::Set(d, kLargestHalf));
    hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, finite)), bits, out + i);
  }
#endif
  for (; i < count; ++i) out[i] = to_half(values[i]);
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(expand_floats);
void expand(const PackedTargets& packed, std::span<const float> distances, ThreadPool& pool,
            const DenseTargets<float>& out) {
  HWY_DYNAMIC_DISPATCH(expand_floats)(packed, distances.data(), pool, out);
}

HWY_EXPORT(expand_halves);
void expand(const PackedTargets& packed, std::span<const Half> distances, ThreadPool& pool,
            const DenseTargets<Half>& out) {
  HWY_DYNAMIC_DISPATCH(expand_halves)(packed, distances.data(), pool, out);
}

HWY_EXPORT(to_halves);
void to_halves(std::span<const float> values, Half* out) {
  HWY_DYNAMIC_DISPATCH(to_halves)(values.data(), values.size(), out);
}

}  // namespace starfeed::cpu
#endif
