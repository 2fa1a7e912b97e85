#include "server/data/foreground_index.h"

namespace starfeed {

ForegroundIndex::ForegroundIndex(const Vec3& shape, std::span<const cpu::Run> runs)
    : shape_(shape),
      cell_shape_(shape[kZ] == 1 ? Vec3{1, 32, 32} : Vec3{16, 16, 16}),
      counts_(ceil_div(shape, cell_shape_)),
      cells_(volume(counts_)) {
  for (const cpu::Run& run : runs) {
    Vec3 at{run.z / cell_shape_[kZ], run.y / cell_shape_[kY], run.begin / cell_shape_[kX]};
    for (; at[kX] * cell_shape_[kX] < run.end; ++at[kX]) {
      Cell& cell = cells_[flat_index(counts_, at[kZ], at[kY], at[kX])];
      for (int axis = 0; axis < 3; ++axis) {
        const auto within = [&](int position) {
          const int size = cell_shape_[axis];
          return static_cast<uint8_t>(std::clamp(position - at[axis] * size, 0, size));
        };
        cell.lo[axis] = std::min(cell.lo[axis], within(run.box().lo[axis]));
        cell.hi[axis] = std::max(cell.hi[axis], within(run.box().hi[axis]));
      }
    }
  }
}

Box ForegroundIndex::box(int64_t cell) const {
  const int64_t row = cell / counts_[kX];
  return box_at({static_cast<int>(row / counts_[kY]), static_cast<int>(row % counts_[kY]),
                 static_cast<int>(cell % counts_[kX])});
}

Box ForegroundIndex::box_at(const Vec3& cell) const {
  const Cell& stored = cells_[flat_index(counts_, cell[kZ], cell[kY], cell[kX])];
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    box.lo[axis] = cell[axis] * cell_shape_[axis] + stored.lo[axis];
    box.hi[axis] = cell[axis] * cell_shape_[axis] + stored.hi[axis];
  }
  return box;
}

}  // namespace starfeed
