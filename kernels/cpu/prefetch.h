// Sources and batches are far larger than the cache, so a reader asks for both ahead of time.
// These must be inlined: GCC drops the calls of a function that does nothing else.
#pragma once

#include <cstdint>

#include "kernels/base/buffer.h"

namespace starfeed::cpu {

// The address may lie outside the array, so it is reached by way of a number.
[[gnu::always_inline]] inline void prefetch(const void* array, uint64_t offset, size_t bytes = 1) {
  const uintptr_t first = reinterpret_cast<uintptr_t>(array) + offset;
  for (size_t i = 0; i < bytes; i += kCacheLine)
    __builtin_prefetch(reinterpret_cast<const void*>(first + i));  // NOLINT(*-no-int-to-ptr)
}

// For the values some way after those that are written now. A store that misses holds up all
// others.
template <class T>
[[gnu::always_inline]] inline void prefetch_output(const T* now, size_t count) {
  constexpr uint64_t kLead = 2048;
  prefetch(now, kLead, count * sizeof(T));
}

}  // namespace starfeed::cpu
