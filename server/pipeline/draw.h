// Draws a step's random parameters into a plan. No pixel is touched here.
#pragma once

#include "kernels/sample_plan.h"
#include "server/config/steps.h"
#include "server/pipeline/random.h"

namespace starfeed {

void draw_step(const Step& step, Random& random, SamplePlan& plan);

}  // namespace starfeed
