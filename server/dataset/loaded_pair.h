// A pair on its way into a data set.
#pragma once

#include "server/image/image_parts.h"
#include "server/loading/outlines/annotated_pair.h"

namespace starfeed {

struct LoadedPair {
  AnnotatedPair files;
  uint32_t number;                    // Among all of the config's.
  Split split;                        // The files' own, unless they are held out.
  std::vector<ImagePart> parts{};     // If it is cut or resampled.
  std::vector<SourceImage> frames{};  // None if it has a problem.
  double record_bytes = 0;            // As MetadataBudget counts them.
};

}  // namespace starfeed
