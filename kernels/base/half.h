// IEEE 754 binary16, as NumPy's float16.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/base/buffer.h"

namespace starfeed {

using Half = uint16_t;

inline constexpr float kLargestHalf = 65504.0F;

// Rounds to nearest, ties to even, and saturates at the largest finite value.
Half to_half(float value);
Buffer<Half> to_halves(std::span<const float> values);
float from_half(Half half);

}  // namespace starfeed
