// The pixels of a large remote frame are fetched and decoded when a patch first needs them, a block
// at a time. The blocks are kept under cache_limit.
#pragma once

#include "server/image/source_image.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// `codes` has the frames' masks. `identity` stands for the files' state and for how they are read.
// Throws DataError.
std::shared_ptr<ImageStore> remote_pixels(const FilePair& files, int dimensions,
                                          std::shared_ptr<ImageStore> codes, std::string identity);

// Whether a block was missing in the last seconds. Otherwise fetching ahead only costs time.
bool has_fetched_lately();

}  // namespace starfeed
