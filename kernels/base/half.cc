#include "kernels/base/half.h"

#define IMATH_HALF_NO_LOOKUP_TABLE  // It would need the library.
#include <Imath/half.h>

#include <algorithm>

#define HWY_TARGET_INCLUDE "kernels/base/half.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::HWY_NAMESPACE {

void to_halves(const float* values, size_t count, Half* out) {
  size_t i = 0;
  // Without the F16C instructions, Highway truncates instead of rounding.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  namespace hn = hwy::HWY_NAMESPACE;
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

}  // namespace starfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed {

Half to_half(float value) {
  return imath_float_to_half(std::clamp(value, -kLargestHalf, kLargestHalf));
}

float from_half(Half half) { return imath_half_to_float(half); }

HWY_EXPORT(to_halves);
Buffer<Half> to_halves(std::span<const float> values) {
  Buffer<Half> halves(values.size());
  HWY_DYNAMIC_DISPATCH(to_halves)(values.data(), values.size(), halves.data());
  return halves;
}

}  // namespace starfeed
#endif
