// All of the config's files, from every source.
#pragma once

#include "server/pairing/file_pair.h"

namespace starfeed {

struct DataFiles {
  std::vector<FilePair> labelled;    // Sorted by split, and then by name.
  std::vector<FilePair> unlabelled;  // None of them has been opened.
};

DataFiles find_files(const DataConfig& config, Problems& problems);

}  // namespace starfeed
