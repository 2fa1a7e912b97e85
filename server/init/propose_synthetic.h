// Whether `init` mixes generated cells into the training.
#pragma once

#include "server/dataset/dataset.h"
#include "server/dataset/statistics.h"
#include "server/init/draft.h"

namespace starfeed {

// The config's `synthetic` block is written only for data like that on which it
// gave a better model: docs/performance.md has the trials.
void propose_synthetic(const Dataset& data, const DataStatistics& statistics, Draft& draft);

}  // namespace starfeed
