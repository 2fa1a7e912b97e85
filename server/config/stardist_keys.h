// The recipe's keys that concern StarDist's target alone.
#pragma once

#include "server/config/recipe.h"
#include "server/config/schema.h"

namespace starfeed::stardist {

Key<Recipe> rays_key();
Key<Recipe> n_rays_key();
Key<Recipe> grid_key();
Key<Recipe> completion_crop_key();
Key<Recipe> shape_completion_key();

// Once all keys are read. `map` has them.
void check_ray_table(const ConfigNode& map, const Recipe& recipe);

}  // namespace starfeed::stardist
