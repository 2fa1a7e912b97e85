// `foreground` and `class_map`, which come with every target but StarDist's.
#pragma once

#include "kernels/targets/target.h"

namespace starfeed {

class ForegroundTarget final : public Target {
 public:
  ForegroundTarget(const Vec3& patch, bool has_classes)
      : patch_(patch), has_classes_(has_classes) {}

  std::string_view name() const override { return "foreground"; }
  std::vector<ArraySpec> arrays() const override;
  Memory memory() const override;
  Kernel make_cpu_kernel(ThreadPool& pool) const override;
  std::vector<Panel> panels() const override;

 private:
  Vec3 patch_;
  bool has_classes_;
};

}  // namespace starfeed
