// Samples the values of a step's parameters from their ranges.
#pragma once

#include "kernels/plan/sample_plan.h"
#include "server/augment/random.h"
#include "server/config/recipe.h"
#include "server/loading/psf_files.h"

namespace starfeed {

// For one step of one sample.
struct StepRandom {
  Random random;
  const Recipe& recipe;
  const PsfFiles& psfs;
  double diameter;  // Of the sample's image.

  double number(const Range& range);
  float value(const Range& range) { return static_cast<float>(number(range)); }
  int integer(const Range& range);
  // One value for all axes unless each has a range. It is 1 along the Z of a 2D patch.
  Vec3 integers(const PerAxis& ranges);

  // In each axis's own pixels, and 0 along the Z of a 2D patch. A single range counts in pixels of
  // the finest axis, and gives one value for all axes or one for each.
  enum class Sampled { kOnce, kPerAxis };
  Vector lengths(const PerAxis& ranges, Sampled how);
};

}  // namespace starfeed
