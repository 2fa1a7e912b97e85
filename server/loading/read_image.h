// Reads a pair's image, which may have a file for each channel.
#pragma once

#include "server/formats/raw_array.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// The channels of several files come last. Throws DataError.
RawArray read_image(const FilePair& files, const ReadRequest& request);

}  // namespace starfeed
