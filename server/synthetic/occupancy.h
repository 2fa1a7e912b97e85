// Where the cells lie that have been placed, on a coarse grid.
#pragma once

#include <span>
#include <vector>

#include <cstring>
#include "server/synthetic/shapes.h"

namespace starfeed {

class Occupancy {
 public:
  // Of the space from `low` to `high`. Anything beyond that counts as free.
  Occupancy(const Vector& low, const Vector& high, double side) : low_(low), scale_(1 / side) {
    for (int axis = 0; axis < 3; ++axis)
      shape_[axis] = 1 + static_cast<int>(std::lround((high[axis] - low[axis]) * scale_));
    taken_.resize(volume(shape_));
  }

  // The balls' centres count from `at`.
  bool is_free(const Vector& at, std::span<const Ball> balls) {
    return all_rows(at, balls, [](std::span<uint8_t> row) {
      return std::memchr(row.data(), 1, row.size()) == nullptr;
    });
  }
  void take(const Vector& at, std::span<const Ball> balls) {
    all_rows(at, balls, [](std::span<uint8_t> row) {
      std::ranges::fill(row, 1);
      return true;
    });
  }

 private:
  // Of the grid's points within the balls. Even the smallest ball has one.
  template <class Test>
  bool all_rows(const Vector& at, std::span<const Ball> balls, const Test& test) {
    for (const Ball& ball : balls) {
      Vector centre{};
      for (int axis = 0; axis < 3; ++axis)
        centre[axis] = (at[axis] + ball.centre[axis] - low_[axis]) * scale_;
      const auto within = [&](int axis, double square) {
        const double half = std::sqrt(std::max(square, 0.25));
        return std::pair(std::max(static_cast<int>(centre[axis] - half + 1), 0),
                         std::min(static_cast<int>(centre[axis] + half + 1), shape_[axis]));
      };
      const double square = ball.radius * scale_ * ball.radius * scale_;
      for (auto [z, z_end] = within(kZ, square); z < z_end; ++z) {
        const double in_plane = square - (z - centre[kZ]) * (z - centre[kZ]);
        for (auto [y, y_end] = within(kY, in_plane); y < y_end; ++y) {
          const auto [x, x_end] = within(kX, in_plane - (y - centre[kY]) * (y - centre[kY]));
          if (x < x_end && !test(std::span(&taken_[flat_index(shape_, z, y, x)], x_end - x)))
            return false;
        }
      }
    }
    return true;
  }

  Vector low_;
  double scale_;
  Vec3 shape_{};
  std::vector<uint8_t> taken_;
};

}  // namespace starfeed
