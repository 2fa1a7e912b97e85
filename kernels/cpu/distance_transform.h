// The exact Euclidean distance from each pixel of a piece to the nearest pixel outside it.
//
// The transform is separable (Felzenszwalb and Huttenlocher 2012). Along x the runs give it
// directly. Along y and z it departs from the paper's envelope of parabolas, which is serial: a
// vector of columns looks outwards until no farther row can be nearer. That costs one step per
// pixel of radius, as each single ray does.
#pragma once

#include <array>
#include <span>

#include "kernels/buffer.h"
#include "kernels/cpu/grid_runs.h"
#include "kernels/cpu/pieces.h"
#include "kernels/recycler.h"
#include "kernels/target_spec.h"
#include "kernels/thread_pool.h"

namespace starfeed::cpu {

// Thread-safe.
class DistanceTransform {
 public:
  struct Scratch {
    Buffer<float> squares;
    Buffer<float> relaxed;
    Buffer<float> row_maxima;
  };
  // TargetSpec::squared_lengths().
  using Costs = std::array<std::vector<float>, 3>;

  DistanceTransform(const TargetSpec& spec, ThreadPool& pool);

  // Writes the squared distances of the piece's grid pixels to `by_rank`, and returns the largest
  // over all of its pixels. The array's edge is not outside, unless `edge_is_outside`.
  float squared(const GridRuns& labels, const Piece& piece, bool edge_is_outside,
                std::span<float> by_rank);

 private:
  int dimensions_;
  Costs costs_;
  ThreadPool& pool_;
  Recycler<Scratch> scratch_;
};

}  // namespace starfeed::cpu
