// Four floats that every processor computes with at once, for positions as (z, y, x, unused).
#pragma once

#include "kernels/base/shape.h"

namespace starfeed {

using Float4 [[gnu::vector_size(16)]] = float;
using Int4 [[gnu::vector_size(16)]] = int;

inline Int4 truncated(Float4 values) { return __builtin_convertvector(values, Int4); }
inline Float4 as_floats(Int4 values) { return __builtin_convertvector(values, Float4); }
inline Float4 as_floats(const Vec3& v) { return as_floats(Int4{v[kZ], v[kY], v[kX], 0}); }
inline Float4 lowest(Float4 a, Float4 b) { return a < b ? a : b; }
inline Float4 highest(Float4 a, Float4 b) { return a > b ? a : b; }

}  // namespace starfeed
