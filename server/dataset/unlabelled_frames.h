// A frame without an object is background, or else nobody has labelled it yet.
#pragma once

#include "server/dataset/loaded_pair.h"

namespace starfeed {

// Sets `is_left_out`, and adds a warning to each file that has such frames. Throws DataError.
void mark_unlabelled_frames(std::span<LoadedPair> pairs);

}  // namespace starfeed
