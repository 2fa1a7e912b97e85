// Reads and writes a recipe.
#pragma once

#include "server/config/config_node.h"
#include "server/config/recipe.h"

namespace starfeed {

const Schema<Recipe>& recipe_schema();

// Reads the recipe's keys of a map, and leaves any others alone.
Recipe read_recipe(const ConfigNode& map, const DataFacts& facts = {});

// A JSON object that reads back as the same recipe.
std::string recipe_json(const Recipe& recipe);

}  // namespace starfeed
