// Where the pixels of each frame lie among a file's values.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/base/shape.h"

namespace starfeed {

// One way to see a file's values as frames of [z][y][x][channel]. A frame is a time point, or under
// a 2D patch a plane.
struct AxisLayout {
  struct Outer {
    int size;
    int64_t stride;

    bool operator==(const Outer&) const = default;
  };

  Vec3 shape{1, 1, 1};
  int channels = 1;
  std::array<int64_t, 4> strides{};  // In values: z, y, x, channel.
  std::vector<Outer> frames{};       // Time before Z, where they are longer than 1.
  int64_t first = 0;
  std::vector<int> picked{};  // The file's channel for each of `channels`, unless they are all.
  bool is_averaged = false;   // Into one channel.

  // Of an array that is [z][y][x][channel] already.
  static AxisLayout plain(const Vec3& shape, int64_t channels) {
    const int64_t row = shape[kX] * channels;
    return {shape, static_cast<int>(channels), {row * shape[kY], row, channels, 1}};
  }

  bool operator==(const AxisLayout&) const = default;

  int64_t frame_count() const;
  AxisLayout frame(int64_t number) const;
  size_t value_count() const { return volume(shape) * channels; }

  // Calls `visit` with the index of each value of the first frame, in [z][y][x][channel] order.
  template <class Visit>
  void for_each_index(const Visit& visit) const {
    for (int64_t z = 0; z < shape[kZ]; ++z) {
      for (int64_t y = 0; y < shape[kY]; ++y) {
        const int64_t row = first + z * strides[kZ] + y * strides[kY];
        if (channels == 1 && picked.empty()) {
          for (int64_t x = 0; x < shape[kX]; ++x) visit(row + x * strides[kX]);
          continue;
        }
        for (int64_t x = 0; x < shape[kX]; ++x) {
          for (int c = 0; c < channels; ++c)
            visit(row + x * strides[kX] + (picked.empty() ? c : picked[c]) * strides[3]);
        }
      }
    }
  }

  // Whether the file already has that order.
  bool in_order() const;
};

}  // namespace starfeed
