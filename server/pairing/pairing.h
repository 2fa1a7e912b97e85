// Gives each image its mask, by name and never by order.
#pragma once

#include "server/common/problems.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// Reports the files that have no partner, and throws DataError for the rest.
std::vector<FilePair> pair_up(const PairPatterns& patterns, Problems& problems);

}  // namespace starfeed
