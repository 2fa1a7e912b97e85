// Bounds the memory of a conversion. While a Spill lives, its thread's large Buffers are mapped
// files without a name, which the kernel pages out as it needs to.
#pragma once

#include <filesystem>
#include <memory_resource>

namespace starfeed {

// It must outlive those Buffers. Allocation throws DataError.
class Spill final : public std::pmr::memory_resource {
 public:
  Spill(std::filesystem::path folder, size_t least_bytes);
  Spill(const Spill&) = delete;
  Spill& operator=(const Spill&) = delete;
  ~Spill() override;

 private:
  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* data, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::filesystem::path folder_;
  size_t least_bytes_;
  std::pmr::memory_resource* before_;
};

// Makes room in a file of the cache's folder, and maps it. `start` is that of a page.
void* map_new_bytes(int file, uint64_t start, size_t bytes, const std::filesystem::path& folder);

// For an errno value.
[[noreturn]] void refuse_cache_folder(const std::filesystem::path& folder, int error);

}  // namespace starfeed
