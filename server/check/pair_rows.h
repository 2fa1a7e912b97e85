// The report's row for each pair: what is doubtful about it, and its part in the summary's counts.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/check/report.h"
#include "server/config/config.h"
#include "server/dataset/dataset.h"
#include "server/dataset/loaded_pair.h"

namespace starfeed {

// Starts the rows. Throws DataError.
void judge_pairs(std::span<const LoadedPair> pairs, const Config& config, ThreadPool& pool,
                 Report& report);

// Adds what is served of each, which is known only once the data is resampled and split.
void count_by_pair(const Dataset& data, const Recipe& recipe, Report& report);

}  // namespace starfeed
