// All of the config's files, from every source, in the splits that it names for them.
#pragma once

#include <functional>

#include "server/data/pairing.h"

namespace starfeed {

struct SplitFiles {
  std::vector<FilePair> train;  // With any that are still to be held out.
  std::vector<FilePair> validation;
  std::vector<FilePair> test;
};

// Each list is sorted by name.
SplitFiles find_files(const DataConfig& config, Problems& problems);

// As Problems::attempt, but the problem of an optional pair is logged.
bool attempt_with(const FilePair& pair, Problems& problems, const std::function<void()>& work);

}  // namespace starfeed
