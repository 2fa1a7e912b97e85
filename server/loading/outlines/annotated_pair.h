// Reads the outlines of the pairs that have them in place of a label image.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/common/problems.h"
#include "server/loading/outlines/outline_uses.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

struct AnnotatedPair : FilePair {
  explicit AnnotatedPair(FilePair files, std::shared_ptr<const Annotations> outlines = nullptr);

  std::shared_ptr<const Annotations> annotations;  // Null for a label image.
  std::vector<OutlineUse> uses;                    // By annotation.
};

// Leaves out the pairs that have a problem.
std::vector<AnnotatedPair> read_outlines(std::span<const FilePair> pairs, ThreadPool& pool,
                                         Problems& problems);

}  // namespace starfeed
