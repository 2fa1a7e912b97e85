// All of the config's files, from every source.
#pragma once

#include <functional>

#include "server/common/problems.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// Sorted by split, and then by name.
std::vector<FilePair> find_files(const DataConfig& config, Problems& problems);

// As Problems::attempt, but the problem of an optional pair is logged.
bool attempt_with(const FilePair& pair, Problems& problems, const std::function<void()>& work);

}  // namespace starfeed
