// A pair with its outlines, if it has those in place of a label image.
#pragma once

#include "server/loading/outlines/outline_uses.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

struct AnnotatedPair : FilePair {
  explicit AnnotatedPair(FilePair files, std::shared_ptr<const Annotations> outlines = nullptr);

  std::shared_ptr<const Annotations> annotations;  // Null for a label image.
  std::vector<OutlineUse> uses;                    // By annotation.
};

}  // namespace starfeed
