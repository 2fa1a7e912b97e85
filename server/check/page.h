// The report as one HTML page, which runs nothing and loads nothing.
#pragma once

#include "server/check/report.h"

namespace starfeed {

// Under 10 MB, however many pairs there are.
std::string page_of(const Report& report);

}  // namespace starfeed
