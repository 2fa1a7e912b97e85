// Decides what to load of a large pair.
#pragma once

#include "server/loading/excerpt.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

// The boxes around the labels of a Zarr mask that has few, or else the whole frames if they are to
// be sampled. None if the pair is loaded as any other. Throws DataError.
std::vector<Excerpt> find_excerpts(const FilePair& files, int dimensions);

}  // namespace starfeed
