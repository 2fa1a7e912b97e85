// Proposes the keys of `data` that say what outlines mean.
#pragma once

#include "server/init/draft.h"
#include "server/loading/outlines/annotated_pair.h"

namespace starfeed {

void propose_outline_keys(std::span<const AnnotatedPair> pairs, Draft& draft);

}  // namespace starfeed
