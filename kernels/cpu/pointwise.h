// The ops in which a pixel's result depends on that pixel alone.
#pragma once

#include <span>

#include "kernels/base/strip.h"
#include "kernels/plan/intensity_ops.h"

namespace starfeed::cpu {

// Precondition: none is a Filter.
void apply_pointwise(std::span<const IntensityOp> ops, const Strip& strip);

// Writes the strip as [pixel][channel].
void interleave(const Strip& strip, int channels, float* image);

}  // namespace starfeed::cpu
