// What a daemon tells its clients about its data.
#pragma once

#include "server/config/config.h"
#include "server/dataset/dataset.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

// It goes through every image, so the engine keeps the result.
v1::DataSummary data_summary(const Dataset& data, const Config& config);

// The status's `setup_json`.
std::string setup_json(const Dataset& data, const Config& config);

}  // namespace starfeed
