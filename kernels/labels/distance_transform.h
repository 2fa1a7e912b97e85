// The exact Euclidean distance from each pixel of a component to the nearest pixel outside it.
//
// The transform is separable (Felzenszwalb and Huttenlocher 2012). Along x the runs give it
// directly. Along y and z it departs from the paper's envelope of parabolas, which is serial: a
// vector of columns looks outwards until no farther row can be nearer. That costs one step per
// pixel of radius, as each single ray does.
#pragma once

#include <array>
#include <span>

#include "kernels/base/buffer.h"
#include "kernels/base/object_pool.h"
#include "kernels/base/thread_pool.h"
#include "kernels/labels/components.h"
#include "kernels/labels/distance_costs.h"
#include "kernels/labels/grid_runs.h"

namespace starfeed {

// Thread-safe.
class DistanceTransform {
 public:
  struct Scratch {
    Buffer<float> squares;
    Buffer<float> relaxed;
    Buffer<float> row_maxima;
  };

  DistanceTransform(int dimensions, SquaredLengths costs, ThreadPool& pool);

  // Writes the squared distances of the component's grid pixels to `by_rank`, and returns the
  // largest over all of its pixels. The array's edge is not outside, unless `edge_is_outside`.
  float squared(const GridRuns& labels, const Component& component, bool edge_is_outside,
                std::span<float> by_rank);

 private:
  int dimensions_;
  SquaredLengths costs_;
  ThreadPool& pool_;
  ObjectPool<Scratch> scratch_;
};

}  // namespace starfeed
