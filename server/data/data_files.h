// All of the config's files, from every source, split into training and validation.
#pragma once

#include "server/data/pairing.h"

namespace starfeed {

struct SplitFiles {
  std::vector<FilePair> train;
  std::vector<FilePair> validation;
};

// Each list is sorted by name.
SplitFiles find_files(const DataConfig& config, Problems& problems);

}  // namespace starfeed
