// A vector for bulk data: aligned to cache lines, and `resize` leaves new elements unwritten.
#pragma once

#include <cstddef>
#include <new>
#include <vector>

namespace starfeed {

inline constexpr size_t kCacheLine = 64;

template <class T>
struct BulkAllocator {
  using value_type = T;

  BulkAllocator() = default;
  template <class U>
  explicit BulkAllocator(const BulkAllocator<U>& /*other*/) {}
  bool operator==(const BulkAllocator&) const = default;

  T* allocate(size_t count) {
    return static_cast<T*>(::operator new(count * sizeof(T), std::align_val_t(kCacheLine)));
  }
  void deallocate(T* data, size_t /*count*/) {
    ::operator delete(data, std::align_val_t(kCacheLine));
  }
  template <class U>
  void construct(U* place) {
    ::new (place) U;
  }
};

template <class T>
using Buffer = std::vector<T, BulkAllocator<T>>;

}  // namespace starfeed
