// As load_pair.h, for a pair whose mask is outlines.
#pragma once

#include "server/data/load_pair.h"

namespace starfeed {

PairSize measure_drawn(const FilePair& files, int dimensions);

// Of a slide with regions it reads only those, and each becomes an image of its own.
void load_drawn(const FilePair& files, const Preparation& preparation, const LoadLimits& limits,
                const std::function<void(SourceImage)>& take_frame);

}  // namespace starfeed
