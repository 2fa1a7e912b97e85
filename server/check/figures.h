// What only the page shows. Both throw DataError.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/check/report.h"
#include "server/dataset/dataset.h"
#include "server/dataset/loaded_pair.h"
#include "server/dataset/statistics.h"

namespace starfeed {

// Of as many pairs as a page holds, the doubtful first. The report has its rows.
void render_thumbnails(std::span<const LoadedPair> pairs, ThreadPool& pool, Report& report);

// Of the training objects' sizes, and of the training pixels.
void add_histograms(const Dataset& data, const DataStatistics& statistics, Report& report);

}  // namespace starfeed
