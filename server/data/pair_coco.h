// One COCO file serves many images.
#pragma once

#include "server/data/file_listing.h"
#include "server/data/pairing.h"

namespace starfeed {

// It may cover some of the images, as one for each split does. Throws DataError.
std::vector<FilePair> pair_with_coco(const PairPatterns& patterns, const Listing& images,
                                     std::span<const Listed> files);

}  // namespace starfeed
