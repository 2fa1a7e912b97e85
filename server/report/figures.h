// What only the page shows. Both throw DataError.
#pragma once

#include "server/report/report.h"
#include "server/survey/survey.h"

namespace starfeed {

// Of as many pairs as a page holds, the doubtful first. The report has its rows.
void draw_thumbnails(std::span<const WholePair> pairs, ThreadPool& pool, Report& report);

// Of the training objects' sizes, and of the training pixels.
void add_histograms(const Dataset& data, const Survey& survey, Report& report);

}  // namespace starfeed
