// Shapes, positions and boxes. Everything is (z, y, x); a 2D image is a volume of depth 1.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>

namespace starfeed {

using Vec3 = std::array<int, 3>;

inline constexpr int kZ = 0;
inline constexpr int kY = 1;
inline constexpr int kX = 2;

constexpr int64_t volume(const Vec3& shape) { return int64_t{shape[kZ]} * shape[kY] * shape[kX]; }

constexpr int64_t flat_index(const Vec3& shape, int z, int y, int x) {
  return (int64_t{z} * shape[kY] + y) * shape[kX] + x;
}

// Precondition: value >= 0.
template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

constexpr Vec3 ceil_div(const Vec3& shape, const Vec3& grid) {
  return {ceil_div(shape[kZ], grid[kZ]), ceil_div(shape[kY], grid[kY]),
          ceil_div(shape[kX], grid[kX])};
}

constexpr bool fits_within(const Vec3& shape, const Vec3& room) {
  return shape[kZ] <= room[kZ] && shape[kY] <= room[kY] && shape[kX] <= room[kX];
}

// The pixels from `lo` up to, but without, `hi`. The default box is empty and ready to grow.
struct Box {
  static constexpr int kFar = std::numeric_limits<int>::max() / 2;

  Vec3 lo{kFar, kFar, kFar};
  Vec3 hi{-kFar, -kFar, -kFar};

  static constexpr Box at(const Vec3& origin, const Vec3& shape) {
    return {origin, {origin[kZ] + shape[kZ], origin[kY] + shape[kY], origin[kX] + shape[kX]}};
  }

  bool operator==(const Box&) const = default;

  constexpr bool empty() const { return lo[kZ] >= hi[kZ] || lo[kY] >= hi[kY] || lo[kX] >= hi[kX]; }
  constexpr Vec3 shape() const { return {hi[kZ] - lo[kZ], hi[kY] - lo[kY], hi[kX] - lo[kX]}; }

  constexpr void include(const Box& other) {
    for (int axis = 0; axis < 3; ++axis) {
      lo[axis] = std::min(lo[axis], other.lo[axis]);
      hi[axis] = std::max(hi[axis], other.hi[axis]);
    }
  }

  constexpr Box intersect(Box other) const {
    for (int axis = 0; axis < 3; ++axis) {
      other.lo[axis] = std::max(lo[axis], other.lo[axis]);
      other.hi[axis] = std::min(hi[axis], other.hi[axis]);
    }
    return other;
  }

  constexpr Box moved(const Vec3& by) const {
    return {{lo[kZ] + by[kZ], lo[kY] + by[kY], lo[kX] + by[kX]},
            {hi[kZ] + by[kZ], hi[kY] + by[kY], hi[kX] + by[kX]}};
  }

  constexpr Box relative_to(const Vec3& origin) const {
    return moved({-origin[kZ], -origin[kY], -origin[kX]});
  }

  constexpr Box grown(const Vec3& margin) const {
    return {{lo[kZ] - margin[kZ], lo[kY] - margin[kY], lo[kX] - margin[kX]},
            {hi[kZ] + margin[kZ], hi[kY] + margin[kY], hi[kX] + margin[kX]}};
  }
};

constexpr Vec3 cropped(const Vec3& shape, const Vec3& crop) {
  return {shape[kZ] - 2 * crop[kZ], shape[kY] - 2 * crop[kY], shape[kX] - 2 * crop[kX]};
}

// Copies an array of [z][y][x][channel] without `crop` pixels on each side.
template <class T>
void copy_cropped(const T* whole, const Vec3& shape, int channels, const Vec3& crop, T* to) {
  for (int z = crop[kZ]; z < shape[kZ] - crop[kZ]; ++z) {
    for (int y = crop[kY]; y < shape[kY] - crop[kY]; ++y) {
      to = std::copy_n(whole + flat_index(shape, z, y, crop[kX]) * channels,
                       int64_t{cropped(shape, crop)[kX]} * channels, to);
    }
  }
}

template <class Visit>
void for_each_pixel(const Box& box, const Visit& visit) {
  for (int z = box.lo[kZ]; z < box.hi[kZ]; ++z) {
    for (int y = box.lo[kY]; y < box.hi[kY]; ++y) {
      for (int x = box.lo[kX]; x < box.hi[kX]; ++x) visit(Vec3{z, y, x});
    }
  }
}

}  // namespace starfeed
