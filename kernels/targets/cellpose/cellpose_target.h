// Cellpose's flows (Stringer et al. 2021): the direction in which heat from each object's centre
// rises.
#pragma once

#include "kernels/targets/foreground/patch_objects.h"

namespace starfeed::cellpose {

inline constexpr std::string_view kName = "cellpose";

// Of the diffusion, for a patch whose largest object has these sides.
constexpr int steps_for(const Vec3& sides, int dimensions) {
  return dimensions == 2 ? 2 * (sides[kY] + sides[kX] + 2)
                         : 6 * (sides[kZ] + sides[kY] + sides[kX] + 3);
}

class CellposeTarget final : public VectorTarget {
 public:
  CellposeTarget(int dimensions, const Vec3& patch) : VectorTarget("flows", dimensions, patch) {}

  std::string_view name() const override { return kName; }
  Memory memory() const override;
  Kernel make_cpu_kernel(ThreadPool& pool) const override;
};

}  // namespace starfeed::cellpose
