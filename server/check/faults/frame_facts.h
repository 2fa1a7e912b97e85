// What is measured of one frame, to be compared with the others of its data set.
#pragma once

#include "kernels/base/thread_pool.h"
#include "server/check/faults/mask_fit.h"
#include "server/check/faults/pieces.h"

namespace starfeed {

struct FrameFacts {
  const SourceImage* frame = nullptr;
  size_t pair = 0;
  std::vector<int64_t> areas;  // As solid_areas gives them.
  PieceFaults pieces;

  // Absent where there is too little to compare, and then so are the rest.
  std::optional<double> fit;
  double contrast = 0;
  double skewness = 0;
  std::optional<Box> unlabelled;
  // These two are set where they make the mask fit clearly better.
  std::optional<Move> move;  // Its shift is in pixels.
  std::optional<size_t> pair_of_better_mask;

  int64_t area_at(double quantile) const {
    return areas[static_cast<size_t>(quantile * static_cast<double>(areas.size() - 1))];
  }
};

// Both throw DataError. The first takes the frame from `facts`.
void measure_frame(FrameFacts& facts);
// For frames whose masks fit badly: tries long shifts, and each other's masks.
void search_for_fit(std::span<FrameFacts* const> suspects, ThreadPool& pool);

}  // namespace starfeed
