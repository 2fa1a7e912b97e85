#include "server/config/presets.h"

#include <algorithm>

namespace starfeed {
namespace {

// A quarter turn needs square pixels.
bool may_turn(const Recipe& recipe) {
  return recipe.anisotropy_is_measured || recipe.anisotropy[kY] == recipe.anisotropy[kX];
}

}  // namespace

std::string_view reason_for(ImageKind kind) {
  constexpr std::string_view kReasons[] = {
      "the objects are brighter than their surroundings",
      "the images are in colour, and the objects are darker than their surroundings",
      "the objects are neither bright nor stained in colour"};
  return kReasons[static_cast<size_t>(kind)];
}

std::vector<std::string> preset_steps(ImageKind kind, const Recipe& recipe) {
  std::vector<std::string> steps{may_turn(recipe) ? "flip_rot90: {axes: YX}" : "flip: {axes: YX}"};
  const auto add = [&](std::initializer_list<const char*> more) {
    steps.insert(steps.end(), more.begin(), more.end());
  };
  // docs/better-model.md has the trials that chose them.
  if (kind == ImageKind::kHistology) {
    add({"rotate: {degrees: [0, 360], p: 0.5}", "scale: {factor: {log: [0.7, 1.4]}, p: 0.5}",
         "hue_saturation: {hue: [-30, 30], saturation: [0.3, 1.7]}",
         "gamma: {gamma: {log: [0.6, 1.6]}, p: 0.5}",
         "intensity: {scale: [0.7, 1.4], shift: [-0.2, 0.2]}"});
  } else {
    add({"rotate: {degrees: [0, 360]}", "intensity: {scale: [0.6, 2], shift: [-0.2, 0.2]}"});
  }
  add({"noise: {sigma: [0, 0.02]}"});
  return steps;
}

void read_augment(const ConfigNode& value, Recipe& recipe) {
  const auto* const name = std::find_if(std::begin(kPresetNames), std::end(kPresetNames),
                                        [&](std::string_view each) { return value.is_word(each); });
  if (value.kind == ConfigNode::Kind::kScalar && name == std::end(kPresetNames)) {
    value.refuse_value(
        "auto, fluorescence, histology, phase_contrast, or a list of steps, each after a \"-\"");
  }
  if (name == std::end(kPresetNames)) {
    recipe.augment = read_steps(value, recipe);
    return;
  }
  recipe.preset_is_chosen = *name == "auto";
  const ImageKind kind = recipe.preset_is_chosen
                             ? recipe.facts.kind
                             : static_cast<ImageKind>(name - std::begin(kPresetNames));
  if (kind == ImageKind::kHistology && recipe.facts.channels.value_or(3) != 3) {
    value.refuse(
        "is histology, which needs red, green and blue as the only channels: pick them with "
        "data.channels, or use phase_contrast for a grey stain");
  }
  for (const std::string& step : preset_steps(kind, recipe))
    recipe.augment.push_back(read_step(parse_yaml(step, "", "", value.path), recipe));
}

}  // namespace starfeed
