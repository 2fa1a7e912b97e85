// HoVer-Net's maps (Graham et al. 2019), as MONAI's ComputeHoVerMaps has them.
#pragma once

#include "kernels/targets/foreground/patch_objects.h"

namespace starfeed::hover {

inline constexpr std::string_view kName = "hover";

class HoverTarget final : public VectorTarget {
 public:
  // Precondition: the patch is 2D.
  explicit HoverTarget(const Vec3& patch) : VectorTarget("hv", 2, patch) {}

  std::string_view name() const override { return kName; }
  Kernel make_cpu_kernel(ThreadPool& pool) const override;

 protected:
  int component_along(int axis) const override { return kX - axis; }
};

}  // namespace starfeed::hover
