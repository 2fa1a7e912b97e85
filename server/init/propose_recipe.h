// Chooses a recipe that fits the data, along the lines of StarDist's examples.
#pragma once

#include "server/dataset/dataset.h"
#include "server/dataset/statistics.h"
#include "server/init/draft.h"

namespace starfeed {

// Precondition: the data has an object. Throws ConfigError if the user's keys do not fit the data.
void propose_recipe(const Dataset& data, const DataStatistics& statistics, Draft& draft);

}  // namespace starfeed
