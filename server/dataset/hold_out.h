// Picks the files that validate: a share of them, or a fold.
#pragma once

#include "server/dataset/loaded_pair.h"

namespace starfeed {

// For each pair, the first of those that have its path or its group, or a copy of one of its
// pictures.
std::vector<size_t> find_relatives(std::span<const LoadedPair> pairs, bool compares_pictures);

// Moves some of the training pairs to validation. Relatives stay on one side. Throws ConfigError.
void hold_out(const DataConfig& config, std::span<LoadedPair> pairs);

}  // namespace starfeed
