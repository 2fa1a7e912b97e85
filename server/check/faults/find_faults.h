// Judges each pair by comparing it with the others. It can be wrong, so it only warns.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/check/faults/verdict.h"
#include "server/config/config.h"
#include "server/dataset/loaded_pair.h"
namespace starfeed {

// One for each pair. Sizes are not compared if the images are to be brought to one pixel size.
// Throws DataError.
std::vector<Verdict> find_faults(std::span<const LoadedPair> pairs, const Config& config,
                                 ThreadPool& pool);

// The median of the pairs without a fault, if it is no better than chance.
std::optional<double> poor_usual_fit(std::span<const Verdict> verdicts);

}  // namespace starfeed
