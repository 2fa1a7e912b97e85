// A table that lists the files, in place of patterns.
#pragma once

#include "server/common/problems.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// A row without a mask is an unlabelled image. Reports bad rows, and throws for the rest.
std::vector<FilePair> read_manifest(const DataConfig& config, Problems& problems);

}  // namespace starfeed
