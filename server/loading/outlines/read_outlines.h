// Reads the outlines of the pairs that have them in place of a label image.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/loading/outlines/annotated_pair.h"

namespace starfeed {

// Of `files.mask`, which is not COCO's. Throws DataError.
Annotations read_outlines(const FilePair& files, AnnotationFormat format);

// Leaves out the pairs that have a problem.
std::vector<AnnotatedPair> read_outlines(std::span<const FilePair> pairs, ThreadPool& pool,
                                         Problems& problems);

}  // namespace starfeed
