// Picks the files that validate: a share of them, or a fold.
#pragma once

#include <span>
#include <vector>

#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

// For each pair, the first of those that have its group, or a copy of one of its pictures.
// With no `frames`, only the groups and the paths count.
std::vector<size_t> find_relatives(std::span<const FilePair> files,
                                   std::span<const std::vector<SourceImage>> frames);

// Whether each pair is held out. Relatives stay on one side. Throws ConfigError.
std::vector<bool> hold_out(const DataConfig& config, std::span<const FilePair> files,
                           std::span<const std::vector<SourceImage>> frames);

}  // namespace starfeed
