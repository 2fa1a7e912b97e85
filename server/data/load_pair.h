// From one image's files to its frames.
#pragma once

#include <cmath>
#include <functional>

#include "server/data/metadata_budget.h"
#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

struct Preparation {
  NormalizeConfig normalize;
  std::optional<bool> fill_holes;  // Without it, holes are marked for the targets that fill them.
  int dimensions;
};

// Estimates from the files' headers, in bytes.
struct PairSize {
  double kept;
  double while_loading;  // Beyond that.
  int64_t frames;
  double records;  // Of the frames, wherever their pixels are.
};

struct LoadLimits {
  double file_bytes;              // A file that claims more is refused.
  const MetadataBudget& records;  // It is checked, but not charged.
  double run_bytes = HUGE_VAL;    // For a frame's runs and pieces, beyond the estimate.
};

// A mask's runs would exceed LoadLimits::run_bytes.
struct TooManyRuns : std::exception {};

// Each throws DataError.
PairSize measure_pair(const FilePair& files, int dimensions);

// A class table is not applied.
void load_pair(const FilePair& files, const Preparation& preparation, const LoadLimits& limits,
               const std::function<void(SourceImage)>& take_frame);

}  // namespace starfeed
