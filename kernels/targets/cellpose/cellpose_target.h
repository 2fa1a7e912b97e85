// Cellpose's flows (Stringer et al. 2021): the direction in which heat from each object's centre
// rises.
#pragma once

#include "kernels/targets/foreground/patch_objects.h"

namespace starfeed::cellpose {

inline constexpr std::string_view kName = "cellpose";

class CellposeTarget final : public VectorTarget {
 public:
  CellposeTarget(int dimensions, const Vec3& patch) : VectorTarget("flows", dimensions, patch) {}

  std::string_view name() const override { return kName; }
  Memory memory() const override;
  Kernel make_cpu_kernel(ThreadPool& pool) const override;
};

}  // namespace starfeed::cellpose
