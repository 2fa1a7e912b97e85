// Finds the same picture twice, even if it was saved again with other levels or as JPEG.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/audit/crop.h"

namespace starfeed {

class Signature {
 public:
  Signature() = default;  // It is like no other.
  explicit Signature(const Crop& crop);

  // Of an image whose pixels are all alike.
  bool is_blank() const { return is_blank_; }
  // From 0 to 256. Cheap.
  int distance_to(const Signature& other) const;
  bool is_same_as(const Signature& other) const;

 private:
  std::array<uint64_t, 4> signs_{};
  Vec3 shape_{};
  bool is_blank_ = false;
  std::vector<int8_t> details_;
};

// For each, the earlier one that is the same, if any.
std::vector<std::optional<size_t>> find_duplicates(std::span<const Signature> all,
                                                   ThreadPool& pool);

}  // namespace starfeed
