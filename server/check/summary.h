// The report's facts about the data as a whole.
#pragma once

#include "server/check/report.h"
#include "server/dataset/dataset.h"
#include "server/dataset/statistics.h"

namespace starfeed {

// `statistics` is of the training images.
void describe_images(const Dataset& data, const DataStatistics& statistics, const Recipe& recipe,
                     Report& report);
void describe_annotations(const Dataset& data, Report& report);
void describe_classes(const DataStatistics& statistics, const DataFacts& facts, Report& report);
void describe_served_classes(const std::map<int32_t, double>& shares, const DataFacts& facts,
                             Report& report);
// Of the objects to the targets, the anisotropy and the patch. Throws DataError.
void describe_fit(const Dataset& data, const DataStatistics& statistics, const Recipe& recipe,
                  Report& report);

}  // namespace starfeed
