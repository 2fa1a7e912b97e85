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

// For an errno value.
[[noreturn]] void refuse_cache_folder(const std::filesystem::path& folder, int error);

}  // namespace starfeed
