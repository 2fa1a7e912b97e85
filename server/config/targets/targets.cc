#include "server/config/targets/targets.h"

#include "kernels/targets/cellpose/cellpose_target.h"
#include "kernels/targets/foreground/foreground_target.h"
#include "kernels/targets/hover/hover_target.h"
#include "kernels/targets/stardist/stardist_target.h"
#include "kernels/targets/unet/unet_target.h"
#include "server/config/targets/stardist_advice.h"
#include "server/config/targets/stardist_keys.h"

namespace starfeed {
namespace {

std::shared_ptr<const Target> make_cellpose(const Recipe& recipe) {
  return std::make_shared<cellpose::CellposeTarget>(recipe.dimensions, recipe.patch);
}

std::shared_ptr<const Target> make_hover(const Recipe& recipe) {
  return std::make_shared<hover::HoverTarget>(recipe.patch);
}

void check_hover(const ConfigNode& map, Recipe& recipe) {
  if (recipe.dimensions == 3 && recipe.has_target(hover::kName))
    map.find("targets")->refuse("has hover, which is for 2D patches only: use cellpose or unet");
}

std::shared_ptr<const Target> make_unet(const Recipe& recipe) {
  return std::make_shared<unet::UnetTarget>(unet::Spec{
      recipe.patch, recipe.anisotropy, recipe.unet_weights.w0, recipe.unet_weights.sigma});
}

Key<Recipe> unet_key() {
  static const Schema<UnetWeights> kSchema{
      {{"w0", "What the narrowest gap between two objects adds", Number{0, 1000}, &UnetWeights::w0},
       {"sigma", "The width of gap over which that fades, in pixels", Number{0.1, 64},
        &UnetWeights::sigma}}};
  return {"unet_weights", "The weight map of the target `unet`", kSchema.json_schema(),
          [](const ConfigNode& v, Recipe& r) { read_keys(kSchema, v, r.unet_weights); },
          [](const Recipe& r) {
            return r.has_target(unet::kName) ? write_keys(kSchema, r.unet_weights) : Json();
          }};
}

}  // namespace

std::vector<TargetKind>& target_kinds() {
  static std::vector<TargetKind> kinds{
      {stardist::kName, stardist::make, false, stardist::keys(), stardist::finish,
       stardist::propose, stardist::judge},
      {cellpose::kName, make_cellpose, true},
      {hover::kName, make_hover, true, {}, check_hover},
      {unet::kName, make_unet, true, {unet_key()}},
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
