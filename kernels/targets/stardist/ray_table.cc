#include "kernels/targets/stardist/ray_table.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>

namespace starfeed::stardist {
namespace {

struct ShiftRange {
  int lowest;
  int highest;

  int nearest() const { return std::min(std::abs(lowest), std::abs(highest)); }
};

// The shifts that an offset gives over all grid positions of one axis.
ShiftRange shifts_of(float offset, int size, int grid) {
  const auto shift_from = [&](int position) {
    return static_cast<int>(probed_pixel(static_cast<float>(position), offset)) - position;
  };
  ShiftRange range{shift_from(0), shift_from(0)};
  const double rounding_error = (size + std::abs(double{offset})) * 0x1p-23;
  if (std::abs(offset - std::floor(double{offset}) - 0.5) > rounding_error) return range;
  for (int position = grid; position < size; position += grid) {
    const int shift = shift_from(position);
    range = {std::min(range.lowest, shift), std::max(range.highest, shift)};
  }
  return range;
}

// 2D steps back from the probe that overshot to the edge of the last pixel.
float planar_distance(const std::array<float, 3>& offset, const Ray& step) {
  const float back = 0.5F / std::max(std::abs(step[kY]), std::abs(step[kX])) - 1.0F;
  const float y = offset[kY] + back * step[kY];
  const float x = offset[kX] + back * step[kX];
  return std::sqrt(y * y + x * x);
}

float spatial_distance(const std::array<float, 3>& offset) {
  double squares = 0;
  for (const float part : offset) squares += double{std::rint(part)} * std::rint(part);
  return static_cast<float>(std::sqrt(squares));
}

}  // namespace

double RayTable::length_needed(const Spec& spec) {
  double longest = 0;
  for (const Ray& ray : spec.rays) {
    double steps = std::numeric_limits<double>::infinity();
    for (int axis = 0; axis < 3; ++axis) {
      if (ray[axis] != 0) steps = std::min(steps, spec.patch[axis] / std::abs(double{ray[axis]}));
    }
    longest = std::max(longest, steps);
  }
  // A float32 sum of up to 2^16 equal terms is off by less than 2^-8 of its value.
  return std::ceil(longest * (1 + 0x1p-8)) + 1;
}

RayTable::RayTable(const Spec& spec)
    : ray_count_(static_cast<int>(spec.rays.size())),
      length_(static_cast<int>(length_needed(spec))),
      probes_(static_cast<size_t>(ray_count_) * length_),
      first_tie_(ray_count_, length_),
      distances_(probes_.size()) {
  for (int axis = 0; axis < 3; ++axis) {
    steps_within_[axis].assign(static_cast<size_t>(spec.patch[axis] + 1) * ray_count_,
                               static_cast<uint16_t>(length_ - 1));
  }
  for (int ray = 0; ray < ray_count_; ++ray) trace(spec, ray);
}

void RayTable::trace(const Spec& spec, int ray) {
  const Ray& step = spec.rays[ray];
  Probe probe{};
  std::array<ShiftRange, 3> previous{};
  Vec3 extent_left{};  // The probes so far have left every extent below this.
  for (int n = 0; n < length_; ++n) {
    for (int axis = 0; axis < 3; ++axis) {
      probe.offset[axis] += step[axis];
      const ShiftRange range = shifts_of(probe.offset[axis], spec.patch[axis], spec.grid[axis]);
      probe.shift[axis] = range.lowest;
      probe.tied[axis] = range.lowest != range.highest;
      if (probe.tied[axis]) first_tie_[ray] = std::min(first_tie_[ray], n);
      reach_[axis] = std::max({reach_[axis], range.highest - previous[axis].lowest,
                               previous[axis].highest - range.lowest});
      previous[axis] = range;
      for (int& e = extent_left[axis]; e <= std::min(range.nearest(), spec.patch[axis]); ++e) {
        steps_within_[axis][static_cast<size_t>(e) * ray_count_ + ray] = static_cast<uint16_t>(n);
      }
    }
    probes_[static_cast<size_t>(ray) * length_ + n] = probe;
    distances_[static_cast<size_t>(n) * ray_count_ + ray] =
        spec.dimensions == 2 ? planar_distance(probe.offset, step) : spatial_distance(probe.offset);
  }
}

int RayTable::most_steps(const Vec3& shape) const {
  const auto row = [&](int axis) {
    return &steps_within_[axis][static_cast<size_t>(shape[axis]) * ray_count_];
  };
  const uint16_t* z = row(kZ);
  const uint16_t* y = row(kY);
  const uint16_t* x = row(kX);
  uint16_t most = 0;
  for (int k = 0; k < ray_count_; ++k) most = std::max(most, std::min({z[k], y[k], x[k]}));
  return most;
}

}  // namespace starfeed::stardist
