// The recipe's keys about steps, and about the further images of a batch.
#pragma once

#include "server/config/recipe.h"
#include "server/config/schema.h"

namespace starfeed {

Schema<Recipe> augment_keys();

// Gives those that `map` lacks what the data's sources and layers say.
void take_defaults_from_data(const ConfigNode& map, Recipe& recipe);

}  // namespace starfeed
