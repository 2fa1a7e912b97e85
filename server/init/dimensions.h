// Tells 2D data from 3D data.
#pragma once

#include "server/loading/outlines/annotated_pair.h"
namespace starfeed {

// 3 if the masks are stacks, by their headers. Time points, colours and channels make no stack.
// Throws DataError, also if some are stacks and others single planes.
int find_dimensions(std::span<const AnnotatedPair> pairs);

}  // namespace starfeed
