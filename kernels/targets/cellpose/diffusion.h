// Heat that spreads from one pixel within one connected piece of an object. Far along a thin cell
// it is below 1e-40, so it is kept in doubles.
#pragma once

#include "kernels/labels/components.h"

namespace starfeed::cellpose {

// It keeps its memory from run to run.
class Diffusion {
 public:
  // In each step the centre gains 1, and then each pixel takes the mean of its 3x3 neighbourhood,
  // or in 3D of itself and the six that share a face. Those outside the piece count as 0.
  void run(std::span<const Run> runs, const Component& piece, const Vec3& centre, int dimensions,
           int steps);
  // Of a pixel of the piece.
  double heat_at(const Vec3& pixel) const { return heat_[index_of(pixel)]; }

  // One vector's width of consecutive rows. Only these are computed, so a slanted cell costs what
  // its area does, and not its box's.
  struct Strip {
    int64_t start;
    int rows;
  };

 private:
  int64_t index_of(const Vec3& pixel) const {
    return start_ + (pixel[kZ] - corner_[kZ]) * plane_ + (pixel[kY] - corner_[kY]) * row_ +
           pixel[kX] - corner_[kX];
  }
  void find_strips(const Vec3& shape, int lanes);
  bool has_settled() const;

  // The piece's box, with zeros around it.
  Vec3 corner_{};
  int64_t start_ = 0;
  int64_t row_ = 0;
  int64_t plane_ = 0;
  Buffer<double> weights_;  // Of a neighbour, and 0 outside the piece.
  Buffer<double> heat_;
  Buffer<double> earlier_;
  std::vector<Strip> strips_;
};

}  // namespace starfeed::cellpose
