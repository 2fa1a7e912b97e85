// The distances from each pixel to the two nearest objects.
//
// Each piece gets its own separable distance transform, in its box and a margin. Like
// DistanceTransform's, its passes take the least over whole rows, which vectorises.
#pragma once

#include "kernels/labels/components.h"
#include "kernels/labels/distance_costs.h"

namespace starfeed::unet {

// It keeps its memory from call to call.
class NearestObjects {
 public:
  // By pixel: the sum of the two distances, if it is below `widest`, and else at least that. Valid
  // until the next call.
  std::span<const float> gaps(std::span<const Run> runs, std::span<const Component> pieces,
                              const Vec3& patch, const std::array<double, 3>& spacing,
                              float widest);

 private:
  void add_piece(std::span<const Run> runs, const Component& piece, const Vec3& patch);

  SquaredLengths costs_;
  Vec3 margin_{};
  // By pixel. The distances are squared.
  Buffer<float> nearest_;
  Buffer<float> second_;
  Buffer<int32_t> nearest_label_;
  Buffer<float> along_x_;
  Buffer<float> along_y_;
  Buffer<float> row_;
};

}  // namespace starfeed::unet
