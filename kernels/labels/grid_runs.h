#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "kernels/labels/runs.h"

namespace starfeed {

// A label array's runs, and the ranks of their pixels among the foreground of a coarser grid.
struct GridRuns {
  struct Columns {
    int begin = 0;
    int end = 0;

    int count() const { return end - begin; }
  };

  Vec3 shape{};
  Vec3 grid{};                  // Powers of two.
  Buffer<Run> runs;             // In raster order.
  std::vector<uint32_t> ranks;  // Of each run's first grid pixel.

  // The grid's columns that a run covers: none if its row is not on the grid.
  Columns columns(const Run& run) const {
    if (((run.z & (grid[kZ] - 1)) | (run.y & (grid[kY] - 1))) != 0) return {};
    const int bits = std::countr_zero(static_cast<unsigned>(grid[kX]));
    return {(run.begin + grid[kX] - 1) >> bits, (run.end + grid[kX] - 1) >> bits};
  }
};

}  // namespace starfeed
