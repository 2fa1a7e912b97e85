// Picks the files that validate: a share of them, or a fold.
#pragma once

#include <span>
#include <vector>

#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

// Whether each pair is held out. A group stays on one side, and a class is on both where it can be.
// Throws ConfigError.
std::vector<bool> hold_out(const DataConfig& config, std::span<const FilePair> files,
                           std::span<const std::vector<SourceImage>> frames);

}  // namespace starfeed
