// Where a mask has objects: the image is cut into cells, and each keeps the tight box around its
// foreground. That is 6 bytes per 1024 pixels in 2D and per 4096 in 3D, for every patch size.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/runs.h"

namespace starfeed {

class ForegroundIndex {
 public:
  ForegroundIndex() = default;
  ForegroundIndex(const Vec3& shape, std::span<const cpu::Run> runs);

  int64_t cell_count() const { return std::ssize(cells_); }

  // Empty if the cell has no foreground.
  Box box(int64_t cell) const;

  template <class Archive>
  void list_fields(Archive& archive) {
    archive(shape_, cell_shape_, counts_, cells_);
  }

  // The first cell for which `accept(its box within the window, whether that is all of it)` holds,
  // or -1. Cells whose box misses the window are skipped.
  template <class Accept>
  int64_t find(const Box& window, const Accept& accept) const {
    const Box inside = window.intersect({{}, shape_});
    if (inside.empty()) return -1;
    const Vec3 end = ceil_div(inside.hi, cell_shape_);
    for (int z = inside.lo[kZ] / cell_shape_[kZ]; z < end[kZ]; ++z) {
      for (int y = inside.lo[kY] / cell_shape_[kY]; y < end[kY]; ++y) {
        for (int x = inside.lo[kX] / cell_shape_[kX]; x < end[kX]; ++x) {
          const Box own = box_at({z, y, x});
          const Box seen = own.intersect(inside);
          if (!seen.empty() && accept(seen, seen == own)) return flat_index(counts_, z, y, x);
        }
      }
    }
    return -1;
  }

 private:
  struct Cell {
    std::array<uint8_t, 3> lo{255, 255, 255};
    std::array<uint8_t, 3> hi{};
  };

  Box box_at(const Vec3& cell) const;

  Vec3 shape_{};
  Vec3 cell_shape_{};
  Vec3 counts_{};
  std::vector<Cell> cells_;
};

}  // namespace starfeed
