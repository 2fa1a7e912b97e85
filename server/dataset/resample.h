// Cuts and resamples the pairs' frames, as their sources say.
#pragma once

#include "server/dataset/dataset.h"
#include "server/dataset/load_frames.h"

namespace starfeed {

// Sets what `diameter` goes by, from the training pairs, and what follows from that.
void measure_sizes(std::span<const LoadedPair> pairs, const Config& config, Dataset& data);

// Loads the pairs again, if any is to be cut or resampled. Those without frames may be dropped.
std::vector<LoadedPair> cut_and_resample(std::vector<LoadedPair> pairs, const Dataset& data,
                                         const ClassTables& tables, const LoadContext& context);

}  // namespace starfeed
