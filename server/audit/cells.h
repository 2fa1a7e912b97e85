// A coarse grid over a crop, and an image or a mask as one value for each of its cells.
#pragma once

#include <vector>

#include "server/audit/crop.h"

namespace starfeed {

using CellValues = std::vector<float>;  // [z][y][x]

struct CellImage {
  // The second and third of every three channels, if there are any. The first follows from the
  // grey.
  std::array<CellValues, 2> colours;
  CellValues grey;
  CellValues texture;  // The standard deviation within the cell.
};

struct CellMask {
  CellValues objects;  // The share of the cell's pixels.
  CellValues ignored;
};

class Cells {
 public:
  // Precondition: no count is above the crop's pixels.
  Cells(const Vec3& pixels, const Vec3& counts);
  // With about six cells across the median object. Precondition: the frame has an object.
  static Cells suiting(const SourceImage& frame, const Vec3& pixels);

  const Vec3& shape() const { return shape_; }
  size_t count() const { return volume(shape_); }
  double side(int axis) const { return static_cast<double>(cell_of_[axis].size()) / shape_[axis]; }

  CellImage image(const Crop& crop) const;
  CellMask mask(std::span<const Run> runs) const;

  // The mean over a box of so many cells a side.
  CellValues blurred(const CellValues& values, int side) const;
  // Without what that blur keeps, and with a mean of 0.
  CellValues high_passed(CellValues values, int side) const;

 private:
  void to_means(CellValues& sums) const;

  Vec3 shape_;
  std::array<std::vector<int>, 3> cell_of_;  // By pixel.
  std::array<std::vector<int>, 3> sides_;    // By cell.
};

}  // namespace starfeed
