// As load_pair.h, for a pair whose mask is outlines.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
#include "server/loading/preparation.h"
namespace starfeed {

PairSize measure_outlined(const AnnotatedPair& files, const Preparation& preparation);

// Of a slide with regions it reads only those, and each becomes an image of its own.
void load_outlined(const AnnotatedPair& files, const Preparation& preparation,
                   const LoadLimits& limits, const TakeFrame& take_frame);

}  // namespace starfeed
