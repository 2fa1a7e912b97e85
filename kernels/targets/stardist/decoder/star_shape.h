// A star-convex polygon or polyhedron, as the stretches of the rows of pixels that lie within it.
#pragma once

#include <span>
#include <vector>

#include "kernels/base/float4.h"

namespace starfeed::stardist {

// Three rays. In 2D the last is not used.
using Face = std::array<int, 3>;

// Its positions count from its centre, which keeps floats precise in an image of any size.
class StarShape {
 public:
  // There is a vertex for each ray.
  StarShape(int dimensions, const Vec3& centre, std::span<const Float4> vertices,
            std::span<const Face> faces);

  const Vec3& centre() const { return centre_; }
  Box box() const { return Box::at(in_image(rows_.lo), rows_.shape()); }
  float volume() const { return volume_; }

  // By the row that is nearest to it.
  bool holds(Float4 offset) const {
    const Int4 at = truncated(offset + before_rows_) - 1;
    if (static_cast<unsigned>(at[kZ]) >= depth_ || static_cast<unsigned>(at[kY]) >= height_)
      return false;
    bool is_inside = false;
    for (const float x : crossings(size_t{height_} * at[kZ] + at[kY])) is_inside ^= x < offset[kX];
    return is_inside;
  }

  float overlap(const StarShape& other) const;
  // Gives the label to its pixels that have none, and returns their number.
  int64_t paint(int32_t label, const Vec3& shape, int32_t* labels) const;

 private:
  Vec3 in_image(const Vec3& offset) const {
    return {centre_[kZ] + offset[kZ], centre_[kY] + offset[kY], centre_[kX] + offset[kX]};
  }
  // Where the row enters and leaves the shape, in order.
  std::span<const float> crossings(size_t row) const {
    return {crossings_.data() + starts_[row], crossings_.data() + starts_[row + 1]};
  }
  // Of the image's row.
  std::span<const float> crossings(int z, int y) const {
    const Vec3 first = in_image(rows_.lo);
    return crossings(size_t{height_} * (z - first[kZ]) + (y - first[kY]));
  }

  Float4 before_rows_{};
  Vec3 centre_;
  Box rows_;
  unsigned depth_ = 0;
  unsigned height_ = 0;
  float volume_ = 0;
  std::vector<uint32_t> starts_;
  std::vector<float> crossings_;
};

}  // namespace starfeed::stardist
