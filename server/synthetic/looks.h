// How cells and their surroundings appear in each kind of microscopy.
#pragma once

#include "kernels/plan/scene.h"
#include "server/synthetic/scene_random.h"
#include "server/synthetic/style.h"

namespace starfeed {

// For whatever is neither set nor measured.
struct UsualTraits {
  Range diameter;
  Range elongation;
  Range cover;
  Range contrast;
  Range noise;
};
UsualTraits usual_traits(Look look, bool is_flat);

// Fills in the scene's table and weights too.
Style sample_style(const Setting& setting, SceneRandom& random, Scene& scene);

}  // namespace starfeed
