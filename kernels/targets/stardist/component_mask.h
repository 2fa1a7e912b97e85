// One component as a flat array of bytes, 0xFF inside and 0 outside, laid out so that a ray's probe
// is one offset for all grid pixels at once.
//
// The bounding box is split by phase (position modulo the grid), which makes the grid's own pixels,
// phase 0, contiguous. Rows, planes and phases each end in a margin of one ray step. A probe that
// leaves the box wraps around into such a margin, so rays need no bounds check.
#pragma once

#include <cstdint>

#include "kernels/base/buffer.h"
#include "kernels/labels/components.h"

namespace starfeed::stardist {

class ComponentMask {
 public:
  // This many bytes can be read on either side of any probe.
  static constexpr int kGuard = 256;

  struct GridPixel {
    int32_t index;  // Into data().
    uint32_t rank;
  };

  // pixels() is empty if the component has no pixel on the grid. `reach` is RayTable's.
  void assign(const GridRuns& labels, const Component& component, const Vec3& reach);

  const uint8_t* data() const { return bytes_.data() + margin_; }

  // The component's pixels on the grid, by ascending index.
  const Buffer<GridPixel>& pixels() const { return pixels_; }

  // What to add to a grid pixel's index to move it by (z, y, x).
  int32_t offset(int z, int y, int x) const {
    return offset_along(kZ, z) + offset_along(kY, y) + offset_along(kX, x);
  }

  // Where the grid pixel at `index` lies in the patch.
  Vec3 position(int32_t index) const;

 private:
  int32_t offset_along(int axis, int shift) const {
    return (shift >> grid_bits_[axis]) * cell_stride_[axis] +
           (shift & ((1 << grid_bits_[axis]) - 1)) * phase_stride_[axis];
  }
  int64_t lay_out(const Box& box, const Vec3& grid, const Vec3& reach);

  Vec3 origin_{};  // On the grid.
  Vec3 grid_bits_{};
  Vec3 cell_stride_{};
  Vec3 phase_stride_{};
  int64_t margin_ = 0;
  Buffer<uint8_t> bytes_;
  Buffer<GridPixel> pixels_;
};

}  // namespace starfeed::stardist
