// Functions for loops that the compiler vectorises. They use only operations that every instruction
// set rounds alike, which those of the C library and of Highway do not.
#pragma once

#include <bit>
#include <cstdint>
#include <numbers>

#include "kernels/plan/intensity_ops.h"

namespace starfeed::cpu {

// By value: the standard library's references keep loops from being vectorised.
[[gnu::always_inline]] inline float lesser(float a, float b) { return b < a ? b : a; }
[[gnu::always_inline]] inline float greater(float a, float b) { return b > a ? b : a; }

[[gnu::always_inline]] inline float saturate(float value) {
  return lesser(greater(value, -kLargestValue), kLargestValue);
}

// Precondition: a positive, normal number.
[[gnu::always_inline]] inline float reproducible_log(float value) {
  constexpr int32_t kRootOfHalf = 0x3F3504F3;
  const int32_t bits = std::bit_cast<int32_t>(value) - kRootOfHalf;
  const auto mantissa = std::bit_cast<float>((bits & 0x7FFFFF) + kRootOfHalf);
  const float s = (mantissa - 1) / (mantissa + 1);  // ln m = 2 atanh s
  const float q = s * s;
  return static_cast<float>(bits >> 23) * std::numbers::ln2_v<float> +
         s * (2 + q * (2.F / 3 + q * (2.F / 5 + q * (2.F / 7 + q * (2.F / 9)))));
}

// Stays within the normal numbers.
[[gnu::always_inline]] inline float reproducible_exp(float value) {
  constexpr float kRounder = 0x1.8p23F;
  const float x = lesser(greater(value, -87.F), 87.F);
  const float n = (x * std::numbers::log2e_v<float> + kRounder) - kRounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // ln 2 in two parts.
  const float tail = 1.F / 24 + r * (1.F / 120 + r * (1.F / 720));
  const float series = 1 + r * (1 + r * (1.F / 2 + r * (1.F / 6 + r * tail)));
  return series * std::bit_cast<float>((static_cast<int32_t>(n) + 127) << 23);
}

}  // namespace starfeed::cpu
