// Chooses a recipe that fits the data, along the lines of StarDist's examples.
#pragma once

#include "server/config/targets/target_kind.h"
#include "server/dataset/dataset.h"
#include "server/dataset/statistics.h"

namespace starfeed {

struct ProposedRecipe {
  Recipe recipe;  // With the patch, the batch, the anisotropy, the classes and its targets' keys.
  std::vector<Advice> advice;  // Of its targets.
};

// Precondition: the data has an object.
ProposedRecipe propose_recipe(const Dataset& data, const DataStatistics& statistics);

}  // namespace starfeed
