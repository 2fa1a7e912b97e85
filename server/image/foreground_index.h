// Where a mask has objects: the image is cut into blocks, and each keeps the tight box around its
// foreground. That is 6 bytes per 1024 pixels in 2D and per 4096 in 3D, for every patch size.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/labels/runs.h"

namespace starfeed {

class ForegroundIndex {
 public:
  ForegroundIndex() = default;
  ForegroundIndex(const Vec3& shape, std::span<const Run> runs);

  int64_t block_count() const { return std::ssize(blocks_); }

  // Empty if the block has no foreground.
  Box box(int64_t block) const;

  template <class Archive>
  void list_fields(Archive& archive) {
    archive(shape_, block_shape_, counts_, blocks_);
  }

  // The first block for which `accept(its box within the window, whether that is all of it)` holds,
  // or -1. Blocks whose box misses the window are skipped.
  template <class Accept>
  int64_t find(const Box& window, const Accept& accept) const {
    const Box inside = window.intersect({{}, shape_});
    if (inside.empty()) return -1;
    const Vec3 end = ceil_div(inside.hi, block_shape_);
    for (int z = inside.lo[kZ] / block_shape_[kZ]; z < end[kZ]; ++z) {
      for (int y = inside.lo[kY] / block_shape_[kY]; y < end[kY]; ++y) {
        for (int x = inside.lo[kX] / block_shape_[kX]; x < end[kX]; ++x) {
          const Box whole = box_at({z, y, x});
          const Box seen = whole.intersect(inside);
          if (!seen.empty() && accept(seen, seen == whole)) return flat_index(counts_, z, y, x);
        }
      }
    }
    return -1;
  }

 private:
  struct Block {
    std::array<uint8_t, 3> lo{255, 255, 255};
    std::array<uint8_t, 3> hi{};
  };

  Box box_at(const Vec3& block) const;

  Vec3 shape_{};
  Vec3 block_shape_{};
  Vec3 counts_{};
  std::vector<Block> blocks_;
};

}  // namespace starfeed
