#include "server/config/targets.h"

#include "kernels/targets/cellpose/cellpose_target.h"
#include "kernels/targets/foreground/foreground_target.h"
#include "kernels/targets/hover/hover_target.h"
#include "kernels/targets/stardist/stardist_target.h"
#include "kernels/targets/unet/unet_target.h"

namespace starfeed {
namespace {

template <class Kind, auto kSpecOf>
std::shared_ptr<const Target> make(const Recipe& recipe) {
  return std::make_shared<Kind>(kSpecOf(recipe));
}

std::shared_ptr<const Target> make_cellpose(const Recipe& recipe) {
  return std::make_shared<cellpose::CellposeTarget>(recipe.dimensions, recipe.patch);
}

Vec3 patch_of(const Recipe& recipe) { return recipe.patch; }

unet::Spec unet_spec_of(const Recipe& recipe) {
  return {recipe.patch, recipe.anisotropy, recipe.unet_weights.w0, recipe.unet_weights.sigma};
}

}  // namespace

std::vector<TargetKind>& target_kinds() {
  static std::vector<TargetKind> kinds{
      {stardist::kName, make<stardist::StarDistTarget, stardist::spec_of>},
      {cellpose::kName, make_cellpose, true},
      {hover::kName, make<hover::HoverTarget, patch_of>, true},
      {unet::kName, make<unet::UnetTarget, unet_spec_of>, true},
  };
  return kinds;
}

Targets make_targets(const Recipe& recipe) {
  Targets targets;
  bool has_foreground = false;
  for (const TargetKind& kind : target_kinds()) {
    if (!recipe.has_target(kind.name)) continue;
    targets.push_back(kind.make(recipe));
    has_foreground = has_foreground || kind.brings_foreground;
  }
  if (has_foreground)
    targets.push_back(std::make_shared<ForegroundTarget>(recipe.patch, recipe.class_count > 0));
  return targets;
}

}  // namespace starfeed
