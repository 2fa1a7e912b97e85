// A pair with what a first look has told: its outlines, or where a large mask has labels.
#pragma once

#include "server/loading/excerpt.h"
#include "server/loading/outlines/outline_uses.h"
#include "server/pairing/file_pair.h"

namespace starfeed {

struct AnnotatedPair : FilePair {
  explicit AnnotatedPair(FilePair files, std::shared_ptr<const Annotations> outlines = nullptr);

  std::shared_ptr<const Annotations> annotations;  // Null for a label image.
  std::vector<OutlineUse> uses;                    // By annotation.
  std::vector<Excerpt> excerpts;                   // If only those are loaded.
};

}  // namespace starfeed
