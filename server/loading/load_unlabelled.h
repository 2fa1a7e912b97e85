// As load_pair.h, for an image without a mask. Its frames' masks are all background.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
#include "server/loading/preparation.h"

namespace starfeed {

PairSize measure_unlabelled(const AnnotatedPair& files, const Preparation& preparation);

void load_unlabelled(const AnnotatedPair& files, const Preparation& preparation,
                     const LoadLimits& limits, const TakeFrame& take_frame);

}  // namespace starfeed
