// The log's level and format.
#pragma once

#include <string>

namespace starfeed {

// To stderr, as text or as one JSON object a line.
void start_logging(const std::string& level, bool json);

}  // namespace starfeed
