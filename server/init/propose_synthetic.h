// Whether `init` mixes generated cells into the training.
#pragma once

#include <string>

#include "server/dataset/dataset.h"
#include "server/dataset/statistics.h"

namespace starfeed {

// The config's `synthetic` block, or nothing. It is written only for data like that on which it
// gave a better model: docs/performance.md has the trials.
std::string propose_synthetic(const Dataset& data, const DataStatistics& statistics,
                              bool suits_targets);

}  // namespace starfeed
