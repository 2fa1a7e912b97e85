// Decides which of a file's axes are Z, Y, X and channels.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "kernels/shape.h"
#include "server/data/raw_array.h"

namespace starfeed {

// One way to see a file's values as [z][y][x][channel].
struct Reading {
  Vec3 shape{1, 1, 1};
  int channels = 1;
  std::array<int64_t, 4> strides{};  // In values: z, y, x, channel.

  // Calls `visit` with the index of each value, in [z][y][x][channel] order.
  template <class Visit>
  void for_each_index(const Visit& visit) const {
    for (int64_t z = 0; z < shape[kZ]; ++z) {
      for (int64_t y = 0; y < shape[kY]; ++y) {
        for (int64_t x = 0; x < shape[kX]; ++x) {
          const int64_t pixel = z * strides[kZ] + y * strides[kY] + x * strides[kX];
          for (int64_t c = 0; c < channels; ++c) visit(pixel + c * strides[3]);
        }
      }
    }
  }

  // Whether the file already has that order.
  bool in_order() const;
};

struct NamedAxes {
  std::string file;
  std::vector<Axis> axes;
};

struct PairReading {
  Reading image;
  Reading mask;
};

// The one reading in which image and mask have the same shape, of the patch's dimensions.
// `configured` is data.axes, or empty. Throws DataError if there is none, or more than one.
PairReading read_axes(const NamedAxes& image, const NamedAxes& mask, int dimensions,
                      const std::string& configured);

}  // namespace starfeed
