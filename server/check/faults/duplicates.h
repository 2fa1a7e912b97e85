// Finds the pairs that show the same picture.
#pragma once

#include "server/check/faults/verdict.h"
#include "server/dataset/loaded_pair.h"

namespace starfeed {

// Adds to each pair's verdict.
void judge_duplicates(std::span<const LoadedPair> pairs, std::vector<Verdict>& verdicts);

}  // namespace starfeed
