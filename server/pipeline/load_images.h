// Loads pairs of files in parallel: into memory as far as memory_limit allows, and else the cache.
#pragma once

#include "server/data/metadata_budget.h"
#include "server/data/pairing.h"
#include "server/pipeline/dataset.h"

namespace starfeed {

// The config's, or the machine's memory if that is less.
double memory_limit_of(const Config& config);

// Each pair's frames; none where it has a problem. Their records are charged to `records`.
std::vector<std::vector<SourceImage>> load_frames(const std::vector<FilePair>& files,
                                                  const Config& config, MetadataBudget& records,
                                                  ThreadPool& pool, const LoadProgress& progress,
                                                  Problems& problems);

}  // namespace starfeed
