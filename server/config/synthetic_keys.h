// Reads and reports the recipe's key `synthetic`.
#pragma once

#include "server/config/recipe.h"
#include "server/config/schema.h"

namespace starfeed {

// It comes before `augment`, since without data it gives the count of channels.
Key<Recipe> synthetic_key();

// Once all keys are read. Throws ConfigError.
void check_synthetic(const ConfigNode& settings, const Recipe& recipe);

}  // namespace starfeed
