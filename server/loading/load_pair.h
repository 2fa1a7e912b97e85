// From one image's files to its frames. Both functions throw DataError.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
#include "server/loading/preparation.h"

namespace starfeed {

PairSize measure_pair(const AnnotatedPair& files, const Preparation& preparation);

// A class table is not applied.
void load_pair(const AnnotatedPair& files, const Preparation& preparation, const LoadLimits& limits,
               const TakeFrame& take_frame);

}  // namespace starfeed
