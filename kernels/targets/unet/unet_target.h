// Three classes (Caicedo et al. 2019), and U-Net's weights for the gaps between objects
// (Ronneberger et al. 2015).
#pragma once

#include "kernels/targets/target.h"
#include "kernels/targets/unet/nearest_objects.h"

namespace starfeed::unet {

inline constexpr std::string_view kName = "unet";

struct Spec {
  Vec3 patch;
  std::array<double, 3> spacing;  // A pixel's size.
  double w0;
  double sigma;
};

class UnetTarget final : public Target {
 public:
  explicit UnetTarget(const Spec& spec);

  std::string_view name() const override { return kName; }
  std::vector<ArraySpec> arrays() const override;
  Memory memory() const override;
  Kernel make_cpu_kernel(ThreadPool& /*pool*/) const override { return make_kernel(false); }
  Kernel make_packer() const override { return make_kernel(true); }
  std::vector<Panel> panels() const override;
  Section host_constants() const override { return section_of(weights_); }

  const Reach& reach() const { return reach_; }

 private:
  Kernel make_kernel(bool has_device) const;
  float weight_of(float gap) const;

  Spec spec_;
  float widest_gap_;  // Beyond it the weight is 1, within 5e-5.
  Reach reach_;
  std::vector<float> weights_;  // Of gaps from 0 to that, in equal steps.
};

}  // namespace starfeed::unet
