// Counts the steps that each ray takes within a piece. Rays march across pixels, not along them: a
// probe has the same offset for every pixel, so one load tests it for a whole vector of neighbours.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/piece_mask.h"
#include "kernels/packed_targets.h"
#include "kernels/ray_table.h"
#include "kernels/recycler.h"
#include "kernels/thread_pool.h"

namespace starfeed::cpu {

// Thread-safe.
class StepCounter {
 public:
  struct Scratch {
    PieceMask mask;
    Buffer<int32_t> offsets;       // [ray][step], into the mask.
    std::vector<uint32_t> blocks;  // Where each block of vectors starts in mask.pixels().
  };
  // The table's shifts, as [axis][ray][step], which vectorises.
  using Shifts = std::array<std::vector<int32_t>, 3>;

  StepCounter(const RayTable& table, ThreadPool& pool);

  // Fills the piece's rows of `out.steps`, which must be sized, with `out.step_bytes` set.
  void count(const GridRuns& labels, const Piece& piece, PackedTargets& out);

 private:
  const RayTable& table_;
  ThreadPool& pool_;
  Shifts shifts_;
  Recycler<Scratch> scratch_;
};

}  // namespace starfeed::cpu
