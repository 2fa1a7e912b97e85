// Writes the dense arrays that a client reads, as float or Half. They are far larger than the cache
// and mostly zeros, so memory bandwidth is what this costs.
#pragma once

#include <cstdint>
#include <span>

#include "kernels/half.h"
#include "kernels/packed_targets.h"
#include "kernels/thread_pool.h"

namespace starfeed::cpu {

template <class T>
struct DenseTargets {
  std::span<T> prob;           // [pixel]
  std::span<T> dist_and_mask;  // [pixel][ray_count + 1]
};

// `distances` is RayTable's. Every output value is written.
void expand(const PackedTargets& packed, std::span<const float> distances, ThreadPool& pool,
            const DenseTargets<float>& out);
void expand(const PackedTargets& packed, std::span<const Half> distances, ThreadPool& pool,
            const DenseTargets<Half>& out);

// As to_half, for every value.
void to_halves(std::span<const float> values, Half* out);

}  // namespace starfeed::cpu
