#include "kernels/targets/stardist/component_mask.h"

#include <bit>
#include <cstring>
#include <limits>

#include "kernels/base/failures.h"

namespace starfeed::stardist {

// Returns the bytes needed.
int64_t ComponentMask::lay_out(const Box& box, const Vec3& grid, const Vec3& reach) {
  int64_t size = 1;
  int64_t longest_step = 0;
  for (const int axis : {kX, kY, kZ}) {
    grid_bits_[axis] = std::countr_zero(static_cast<unsigned>(grid[axis]));
    origin_[axis] = box.lo[axis] & -grid[axis];
    const int padded = box.shape()[axis] + (axis == kZ ? 0 : reach[axis]);
    cell_stride_[axis] = static_cast<int>(size);
    longest_step += ceil_div(reach[axis], grid[axis]) * size;
    size *= ceil_div(std::max(box.hi[axis] - origin_[axis], padded), grid[axis]);
  }
  size += longest_step;
  margin_ = 2 * longest_step + kGuard;  // Rays are stopped only after every second probe.
  for (const int axis : {kX, kY, kZ}) {
    phase_stride_[axis] = static_cast<int>(size);
    size *= grid[axis];
  }
  size += 2 * margin_;
  if (size > std::numeric_limits<int32_t>::max()) {
    throw RecipeTooLarge("an object is too large for these rays: use a smaller patch_size.");
  }
  return size;
}

void ComponentMask::assign(const GridRuns& labels, const Component& component, const Vec3& reach) {
  size_t pixel_count = 0;
  for (const uint32_t i : component.runs) pixel_count += labels.columns(labels.runs[i]).count();
  pixels_.resize(pixel_count);
  if (pixel_count == 0) return;

  bytes_.resize(lay_out(component.box, labels.grid, reach));
  std::memset(bytes_.data(), 0, bytes_.size());

  const int phases = labels.grid[kX];
  const int bits = grid_bits_[kX];
  GridPixel* pixel = pixels_.data();
  for (const uint32_t i : component.runs) {
    const Run& run = labels.runs[i];
    const int32_t row = offset(run.z - origin_[kZ], run.y - origin_[kY], 0);
    for (int phase = 0; phase < phases; ++phase) {
      const int begin = (run.begin - origin_[kX] - phase + phases - 1) >> bits;
      const int end = (run.end - origin_[kX] - phase + phases - 1) >> bits;
      std::memset(&bytes_[margin_ + row + offset_along(kX, phase) + begin], 0xFF, end - begin);
    }
    const GridRuns::Columns columns = labels.columns(run);
    const int32_t first = row + columns.begin - (origin_[kX] >> bits);
    const uint32_t rank = labels.ranks[i];
    for (int n = 0; n < columns.count(); ++n) *pixel++ = {first + n, rank + n};
  }
}

Vec3 ComponentMask::position(int32_t index) const {
  Vec3 position{};
  for (const int axis : {kZ, kY, kX}) {
    position[axis] = origin_[axis] + ((index / cell_stride_[axis]) << grid_bits_[axis]);
    index %= cell_stride_[axis];
  }
  return position;
}

}  // namespace starfeed::stardist
