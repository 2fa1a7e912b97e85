// A coarse grid over a crop, and an image or a mask as one value for each of its tiles.
#pragma once

#include <vector>

#include "server/check/faults/crop.h"

namespace starfeed {

using TileValues = std::vector<float>;  // [z][y][x]

struct TileImage {
  // The second and third of every three channels, if there are any. The first follows from the
  // grey.
  std::array<TileValues, 2> colours;
  TileValues grey;
  TileValues texture;  // The standard deviation within the tile.
};

struct TileMask {
  TileValues objects;  // The share of the tile's pixels.
  TileValues ignored;
};

class Tiles {
 public:
  // Precondition: no count is above the crop's pixels.
  Tiles(const Vec3& pixels, const Vec3& counts);
  // With about six tiles across the median object. Precondition: the frame has an object.
  static Tiles suiting(const SourceImage& frame, const Vec3& pixels);

  const Vec3& shape() const { return shape_; }
  size_t count() const { return volume(shape_); }
  double side(int axis) const { return static_cast<double>(tile_of_[axis].size()) / shape_[axis]; }

  TileImage image(const Crop& crop) const;
  TileMask mask(std::span<const Run> runs) const;

  // The mean over a box of so many tiles a side.
  TileValues blurred(const TileValues& values, int side) const;
  // Without what that blur keeps, and with a mean of 0.
  TileValues high_passed(TileValues values, int side) const;

 private:
  void to_means(TileValues& sums) const;

  Vec3 shape_;
  std::array<std::vector<int>, 3> tile_of_;  // By pixel.
  std::array<std::vector<int>, 3> sides_;    // By tile.
};

}  // namespace starfeed
