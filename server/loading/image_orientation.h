// Tools differ in whether they turn an image as its EXIF tag says, so its labels may fit either
// way.
#pragma once

#include "server/formats/raw_array.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// `mask` is the labels' Y and X, if they state them. Throws DataError if nothing tells.
bool is_labelled_as_shown(const FilePair& files, const RawArray& image,
                          const std::optional<std::array<int, 2>>& mask);

}  // namespace starfeed
