// The distances from each pixel to the two nearest objects.
//
// Each piece gets its own separable distance transform, in its box and a margin. Like
// DistanceTransform's, its passes take the least over whole rows, which vectorises.
#pragma once

#include "kernels/labels/distance_transform.h"

namespace starfeed::unet {

// A squared distance. Finite, as some instruction sets' square root of infinity is not a number.
inline constexpr float kFar = 1e30F;

// How far objects are looked for.
struct Reach {
  SquaredLengths costs;
  Vec3 margin;  // In pixels.
};

// It keeps its memory from call to call.
class NearestObjects {
 public:
  // By pixel: the sum of the two distances, where both are within reach, and else more than that.
  // Valid until the next call.
  std::span<const float> gaps(std::span<const Run> runs, std::span<const Component> pieces,
                              const Vec3& patch, const Reach& reach);
  // The same, from a device's squared distances: [nearest, second][pixel].
  std::span<const float> gaps(std::span<const float> squares);

 private:
  void add_piece(std::span<const Run> runs, const Component& piece, const Vec3& patch,
                 const Reach& reach);
  std::span<const float> add_distances(size_t pixels);

  // By pixel. The distances are squared.
  Buffer<float> nearest_;
  Buffer<float> second_;
  Buffer<int32_t> nearest_label_;
  Buffer<float> along_x_;
  Buffer<float> along_y_;
  Buffer<float> row_;
};

}  // namespace starfeed::unet
