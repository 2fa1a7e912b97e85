// A recipe's list of augmentation steps. docs/contributing.md says how to add one.
#pragma once

#include <variant>

#include "server/config/steps/geometric_steps.h"
#include "server/config/steps/intensity_steps.h"
#include "server/config/steps/object_steps.h"

namespace starfeed {

inline constexpr int kMaxSteps = 4096;

struct Step;

struct OneOfStep {
  static constexpr std::string_view kName = "one_of";
  std::vector<Step> steps;
};

struct Step {
  using Kind =
      std::variant<FlipStep, FlipRot90Step, RotateStep, ScaleStep, ShearStep, TranslateStep,
                   ElasticStep, PasteObjectsStep, ObjectIntensityStep, IntensityStep, GammaStep,
                   ContrastStep, NoiseStep, PoissonStep, SaltAndPepperStep, BlurStep, SharpenStep,
                   PsfStep, DefocusStep, IlluminationStep, DepthAttenuationStep, LowResolutionStep,
                   CutoutStep, DropPlanesStep, DropChannelsStep, ShuffleChannelsStep, InvertStep,
                   ClipStep, HueSaturationStep, StainStep, OneOfStep>;
  Kind kind;
  double chance = 1;

  std::string_view name() const;
  bool is_geometric() const;
  bool changes_objects() const;
  // Whether it works on the patch, which is cut after all the other steps.
  bool is_intensity() const { return !is_geometric() && !changes_objects(); }
};

std::vector<Step> read_steps(const ConfigNode& list, const StepContext& context);
Step read_step(const ConfigNode& item, const StepContext& context);

nlohmann::ordered_json write_steps(const std::vector<Step>& steps, const StepContext& context);

// Of the list in `augment`.
nlohmann::ordered_json steps_json_schema();

// All steps that can apply, with the choices of a one_of in its place, and each made certain.
std::vector<Step> possible_steps(const std::vector<Step>& steps);

}  // namespace starfeed
