// Draws a step's random parameters into a plan. No pixel is touched here.
#pragma once

#include "kernels/plan/sample_plan.h"
#include "server/config/recipe.h"
#include "server/data/psf_files.h"
#include "server/pipeline/random.h"

namespace starfeed {

// All that one step of one sample draws from.
struct RandomStream {
  Random random;
  const Recipe& recipe;
  const PsfFiles& psfs;
  double diameter;  // Of the sample's image.

  double number(const Range& range);
  float value(const Range& range) { return static_cast<float>(number(range)); }
  int integer(const Range& range);
  // One draw for all axes unless each has a range. It is 1 along the Z of a 2D patch.
  Vec3 integers(const PerAxis& ranges);

  // In each axis's own pixels, and 0 along the Z of a 2D patch. A single range counts in pixels of
  // the finest axis, and gives one draw for all axes or one for each.
  enum class Draws { kOne, kOnePerAxis };
  Vector lengths(const PerAxis& ranges, Draws draws);
};

void draw_geometry(const Step& step, RandomStream& rng, Geometry& geometry);
// After the last geometric step.
void add_low_pass(const Recipe& recipe, Geometry& geometry);
void draw_intensity(const Step& step, RandomStream& rng, SamplePlan& plan);

}  // namespace starfeed
