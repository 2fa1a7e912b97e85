#include "server/image/foreground_index.h"

namespace starfeed {

ForegroundIndex::ForegroundIndex(const Vec3& shape, std::span<const Run> runs)
    : shape_(shape),
      block_shape_(shape[kZ] == 1 ? Vec3{1, 32, 32} : Vec3{16, 16, 16}),
      counts_(ceil_div(shape, block_shape_)),
      blocks_(volume(counts_)) {
  for (const Run& run : runs) {
    Vec3 at{run.z / block_shape_[kZ], run.y / block_shape_[kY], run.begin / block_shape_[kX]};
    for (; at[kX] * block_shape_[kX] < run.end; ++at[kX]) {
      Block& block = blocks_[flat_index(counts_, at[kZ], at[kY], at[kX])];
      for (int axis = 0; axis < 3; ++axis) {
        const auto within = [&](int position) {
          const int size = block_shape_[axis];
          return static_cast<uint8_t>(std::clamp(position - at[axis] * size, 0, size));
        };
        block.lo[axis] = std::min(block.lo[axis], within(run.box().lo[axis]));
        block.hi[axis] = std::max(block.hi[axis], within(run.box().hi[axis]));
      }
    }
  }
}

Box ForegroundIndex::box(int64_t block) const {
  const int64_t row = block / counts_[kX];
  return box_at({static_cast<int>(row / counts_[kY]), static_cast<int>(row % counts_[kY]),
                 static_cast<int>(block % counts_[kX])});
}

Box ForegroundIndex::box_at(const Vec3& block) const {
  const Block& stored = blocks_[flat_index(counts_, block[kZ], block[kY], block[kX])];
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    box.lo[axis] = block[axis] * block_shape_[axis] + stored.lo[axis];
    box.hi[axis] = block[axis] * block_shape_[axis] + stored.hi[axis];
  }
  return box;
}

}  // namespace starfeed
