// Loads the layers of pairs whose frames are final.
#pragma once

#include "server/dataset/load_frames.h"

namespace starfeed {

// A layer is read in its image's place, with the same mask and parts, so it gets the same frames.
// Returns each layer's count of channels, or 0 if no pair has it.
std::vector<int> load_layers(std::span<LoadedPair> pairs, size_t count, LoadContext context);

// That the pairs' frames and their layers take.
double bytes_in_memory(std::span<const LoadedPair> pairs);

}  // namespace starfeed
