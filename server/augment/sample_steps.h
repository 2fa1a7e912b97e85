// Samples a step's parameters into a plan. No pixel is touched here.
#pragma once

#include "server/augment/step_random.h"

namespace starfeed {

void sample_geometry(const Step& step, StepRandom& rng, Geometry& geometry);
// After the last geometric step.
void add_low_pass(const Recipe& recipe, Geometry& geometry);
void sample_intensity(const Step& step, StepRandom& rng, SamplePlan& plan);

}  // namespace starfeed
