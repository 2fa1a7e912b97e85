// Labels as runs along x, the form in which all later kernels read them.
#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/base/shape.h"

namespace starfeed {

struct Run {
  int z;
  int y;
  int begin;
  int end;
  int32_t label;

  Box box() const { return {{z, y, begin}, {z + 1, y + 1, end}}; }
};

// Appends the longest stretches of equal, non-zero labels in row (z, y).
void append_runs(std::span<const int32_t> row, int z, int y, Buffer<Run>& runs);
// Lists those of all rows, in raster order.
void find_runs(std::span<const int32_t> labels, const Vec3& shape, Buffer<Run>& runs);

// The bits that any label above 0 has.
int32_t bits_of_objects(std::span<const int32_t> labels);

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
