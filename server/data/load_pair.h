// From one image's files to its frames.
#pragma once

#include <functional>

#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

struct Preparation {
  NormalizeConfig normalize;
  bool fill_holes;
  int dimensions;
};

// Estimates from the files' headers, in bytes.
struct PairSize {
  double kept;
  double while_loading;  // Beyond that.
};

// Each throws DataError.
PairSize measure_pair(const FilePair& files);

// A class table is not applied. A file that claims more than `most_bytes` is refused.
void load_pair(const FilePair& files, const Preparation& preparation, double most_bytes,
               const std::function<void(SourceImage)>& take_frame);

}  // namespace starfeed
