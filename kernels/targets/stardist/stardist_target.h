// StarDist's arrays: `prob`, `dist_and_mask` and, with classes, `prob_class`.
#pragma once

#include "kernels/targets/stardist/spec.h"
#include "kernels/targets/target.h"

namespace starfeed::stardist {

inline constexpr std::string_view kName = "stardist";

class StarDistTarget final : public Target {
 public:
  explicit StarDistTarget(Spec spec) : spec_(std::move(spec)) {}

  const Spec& spec() const { return spec_; }

  std::string_view name() const override { return kName; }
  std::vector<ArraySpec> arrays() const override;
  Memory memory() const override;
  Kernel make_cpu_kernel(ThreadPool& pool) const override;

  std::string description() const override { return std::to_string(spec_.rays.size()) + " rays"; }
  std::vector<Panel> panels() const override;  // In panels.cc.
  Vec3 grid() const override { return spec_.grid; }
  std::span<const Ray> rays() const override { return spec_.rays; }
  Vec3 crop() const override { return spec_.crop(); }
  bool needs_cut_marks() const override { return spec_.completion_crop.has_value(); }
  bool fills_holes() const override { return spec_.fills_holes; }
  Section host_constants() const override { return std::as_bytes(std::span(spec_.rays)); }

 private:
  Spec spec_;
};

}  // namespace starfeed::stardist
