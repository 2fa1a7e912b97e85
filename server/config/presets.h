// A list of ordinary steps for each kind of image. docs/better-model.md has the measurements.
#pragma once

#include <string>
#include <vector>

#include "server/config/recipe.h"

namespace starfeed {

// In ImageKind's order, and then the word that lets the data choose.
inline constexpr std::string_view kPresetNames[] = {"fluorescence", "histology", "phase_contrast",
                                                    "auto"};

inline std::string_view name_of(ImageKind kind) { return kPresetNames[static_cast<size_t>(kind)]; }

// What was seen in the images that are taken for this kind.
std::string_view reason_for(ImageKind kind);

// Each in YAML. `recipe` has everything but its steps.
std::vector<std::string> preset_steps(ImageKind kind, const Recipe& recipe);

// A list of steps, or a preset's name.
void read_augment(const ConfigNode& value, Recipe& recipe);

}  // namespace starfeed
