// As measure_pair and load_pair, for a pair that has excerpts.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
#include "server/loading/preparation.h"

namespace starfeed {

PairSize measure_excerpts(const AnnotatedPair& files, const Preparation& preparation);

void load_excerpts(const AnnotatedPair& files, const Preparation& preparation,
                   const LoadLimits& limits, const TakeFrame& take_frame);

}  // namespace starfeed
