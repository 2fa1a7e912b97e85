// The report's facts about the data as a whole.
#pragma once

#include "server/report/report.h"
#include "server/survey/survey.h"

namespace starfeed {

std::string class_called(int32_t number, const DataFacts& facts);

// `survey` is of the training images.
void describe_images(const Dataset& data, const Survey& survey, const Recipe& recipe,
                     Report& report);
void describe_annotations(const Dataset& data, Report& report);
void describe_classes(const Survey& survey, const DataFacts& facts, Report& report);
void describe_served_classes(const std::map<int32_t, double>& shares, const DataFacts& facts,
                             Report& report);
// Of the objects to the rays, the anisotropy and the patch. Throws DataError.
void describe_fit(const Dataset& data, const Survey& survey, const Recipe& recipe, Report& report);

}  // namespace starfeed
