// IEEE 754 binary16, as NumPy's float16.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace starfeed {

using Half = uint16_t;

inline constexpr float kLargestHalf = 65504.0F;

// Rounds to nearest, ties to even, and saturates at the largest finite value.
inline Half to_half(float value) {
  const uint32_t sign = (std::bit_cast<uint32_t>(value) >> 16) & 0x8000U;
  const float size = std::min(std::abs(value), kLargestHalf);
  if (size < 0x1p-14F) {
    // Floats from 0.5 to 1 are 2^-24 apart, as subnormal halves are: the addition rounds.
    return static_cast<Half>(sign | (std::bit_cast<uint32_t>(size + 0.5F) & 0x7FFU));
  }
  const uint32_t rebiased = std::bit_cast<uint32_t>(size) - ((127U - 15U) << 23);
  return static_cast<Half>(sign | ((rebiased + 0xFFFU + ((rebiased >> 13) & 1U)) >> 13));
}

inline float from_half(Half half) {
  const int exponent = (half >> 10) & 31;
  const auto fraction = static_cast<float>(half & 1023);
  float size = exponent == 0 ? fraction * 0x1p-24F : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) {
    size = fraction == 0 ? std::numeric_limits<float>::infinity() : std::nanf("");
  }
  return (half & 0x8000) != 0 ? -size : size;
}

}  // namespace starfeed
