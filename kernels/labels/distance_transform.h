// The exact Euclidean distance from each pixel of a component to the nearest pixel outside it.
//
// The transform is separable (Felzenszwalb and Huttenlocher 2012). Along x the runs give it
// directly. Along y and z it departs from the paper's envelope of parabolas, which is serial: a
// vector of columns looks outwards until no farther row can be nearer. That costs one step per
// pixel of radius, as each single ray does.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "kernels/base/buffer.h"
#include "kernels/base/object_pool.h"
#include "kernels/base/thread_pool.h"
#include "kernels/labels/components.h"

namespace starfeed {

// At [axis][n]: the squared length of n pixels, for n up to one more than the patch.
using SquaredLengths = std::array<std::vector<float>, 3>;

inline SquaredLengths squared_lengths(const Vec3& patch, const std::array<double, 3>& anisotropy) {
  SquaredLengths squares;
  for (int axis = 0; axis < 3; ++axis) {
    for (int n = 0; n < patch[axis] + 2; ++n) {
      const double length = n * anisotropy[axis];
      squares[axis].push_back(static_cast<float>(length * length));
    }
  }
  return squares;
}

// Thread-safe.
class DistanceTransform {
 public:
  struct Scratch {
    Buffer<float> squares;
    Buffer<float> relaxed;
    Buffer<float> row_maxima;
  };

  DistanceTransform(int dimensions, SquaredLengths costs, ThreadPool& pool)
      : dimensions_(dimensions), costs_(std::move(costs)), pool_(pool) {}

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
