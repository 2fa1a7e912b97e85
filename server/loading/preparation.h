// How a pair is to be loaded, and within what memory.
#pragma once

#include <cmath>
#include <functional>

#include "server/image/image_parts.h"
#include "server/loading/metadata_budget.h"

namespace starfeed {

struct Preparation {
  std::optional<bool> fill_holes;  // Without it, holes are marked for the targets that fill them.
  int dimensions;
  std::vector<ImagePart> parts{};  // In place of the whole frames, in their order.
};

// Estimates from the files' headers, in bytes.
struct PairSize {
  double kept;
  double while_loading;  // Beyond that.
  int64_t frames;
  double records;  // Of the frames, wherever their pixels are.
  bool has_remote_pixels = false;
};

struct LoadLimits {
  double file_bytes;              // A file that claims more is refused.
  const MetadataBudget& records;  // It is checked, but not charged.
  double run_bytes = HUGE_VAL;    // For a frame's runs and pieces, beyond the estimate.
};

// A mask's runs would exceed LoadLimits::run_bytes.
struct TooManyRuns : std::exception {};

using TakeFrame = std::function<void(SourceImage)>;

}  // namespace starfeed
