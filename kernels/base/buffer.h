// A vector for bulk data: aligned to cache lines, and `resize` leaves new elements unwritten.
#pragma once

#include <cstddef>
#include <memory_resource>
#include <new>
#include <vector>

namespace starfeed {

inline constexpr size_t kCacheLine = 64;

// A Buffer takes its memory from the resource that its thread had when it was made.
inline thread_local std::pmr::memory_resource* bulk_resource = std::pmr::new_delete_resource();

template <class T>
struct BulkAllocator {
  using value_type = T;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;

  BulkAllocator() = default;
  template <class U>
  explicit BulkAllocator(const BulkAllocator<U>& other) : resource(other.resource) {}
  bool operator==(const BulkAllocator&) const = default;
  BulkAllocator select_on_container_copy_construction() const { return {}; }

  std::pmr::memory_resource* resource = bulk_resource;

  T* allocate(size_t count) {
    return static_cast<T*>(resource->allocate(count * sizeof(T), kCacheLine));
  }
  void deallocate(T* data, size_t count) {
    resource->deallocate(data, count * sizeof(T), kCacheLine);
  }
  template <class U>
  void construct(U* place) {
    ::new (place) U;
  }
};

template <class T>
using Buffer = std::vector<T, BulkAllocator<T>>;

}  // namespace starfeed
