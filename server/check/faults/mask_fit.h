// How well a mask fits an image: its multiple correlation with a few filters of that image. The
// weights are fitted anew each time, so it makes no difference whether objects are bright, dark or
// only textured.
#pragma once

#include "server/check/faults/tiles.h"

namespace starfeed {

// How a mask lies on its image.
struct Move {
  std::array<bool, 3> flips{};
  bool transposes = false;  // Y and X, after the flips.
  Vec3 shift{};             // In tiles.

  bool operator==(const Move&) const = default;
};

struct Placement {
  Move move;
  double fit = 0;  // From 0 to 1.
};

class MaskFit {
 public:
  MaskFit(Tiles tiles, const Crop& crop);

  const Tiles& tiles() const { return tiles_; }
  // What the other functions take as a target. It is all zeros for a mask without any outline.
  TileValues target_of(const TileMask& mask) const;

  double fit(const TileValues& target, const Move& move = {}) const;
  // The best of the flips and turns.
  Placement best_turn(const TileValues& target) const;
  // The nearest peak.
  Placement nearest_shift(const TileValues& target, const Vec3& from = {}) const;
  // Within four objects' widths, or two in 3D. It is far slower.
  Placement best_shift(const TileValues& target) const;
  // Of a peak, in pixels.
  Vec3 shift_in_pixels(const TileValues& target, const Vec3& shift) const;

  // High where the image looks as it does under the target's objects.
  TileValues prediction(const TileValues& target) const;
  // Positive if the objects are brighter than their surroundings.
  double contrast(const TileValues& target) const;
  // Positive if what stands out in the image is bright.
  double skewness() const { return skewness_; }

 private:
  using Weights = std::array<float, 8>;

  Weights project(const TileValues& target, const Move& move, int row_step = 1) const;

  Tiles tiles_;
  std::vector<Weights> filters_;  // By tile. They are orthonormal, and the first is the brightness.
  double skewness_ = 0;
};

}  // namespace starfeed
