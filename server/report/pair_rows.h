// The report's row for each pair: what is doubtful about it, and its part in the summary's counts.
#pragma once

#include "server/pipeline/dataset.h"
#include "server/report/report.h"

namespace starfeed {

// Starts the rows. Throws DataError.
void judge_pairs(std::span<const WholePair> pairs, const Config& config, ThreadPool& pool,
                 Report& report);

// Adds what is served of each, which is known only once the data is resampled and split.
void count_by_pair(const Dataset& data, const Recipe& recipe, Report& report);

}  // namespace starfeed
