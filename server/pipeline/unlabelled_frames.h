// A frame without an object is background, or else nobody has labelled it yet.
#pragma once

#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

// Sets `is_left_out`, and adds a warning to each file that has such frames. Throws DataError.
void mark_unlabelled_frames(std::span<const FilePair> files,
                            std::span<std::vector<SourceImage>> frames);

}  // namespace starfeed
