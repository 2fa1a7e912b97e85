// The random choices of one generated sample.
//
// Make one choice in each statement, or several within braces: C++ leaves the order of operands and
// of arguments open, so another compiler would give other bytes.
#pragma once

#include <cmath>

#include "kernels/plan/geometry.h"
#include "server/augment/random.h"
#include "server/config/range.h"

namespace starfeed {

class SceneRandom : public Random {
 public:
  SceneRandom(const Random& random, bool is_flat) : Random(random), is_flat_(is_flat) {}

  bool is_flat() const { return is_flat_; }

  float between(double low, double high) { return static_cast<float>(uniform(low, high)); }
  // Its logarithm is uniform.
  float spread(double low, double high) {
    return static_cast<float>(low * std::pow(high / low, uniform(0, 1)));
  }
  // Favours the low end, as `spread` does, even if that is 0.
  float spread(const Range& range) {
    const double offset = range.low > 0 ? 0 : range.high / 30;
    return range.high > 0
               ? spread(range.low + offset, range.high + offset) - static_cast<float>(offset)
               : 0;
  }
  // Or else 0.
  float sometimes(double probability, double low, double high) {
    return chance(probability) ? between(low, high) : 0;
  }
  // A bell curve with a standard deviation of 1, which ends at 3.5.
  float bell() {
    const uint64_t word = bits();
    float sum = 0;
    for (int shift = 0; shift < 64; shift += 16) sum += static_cast<float>(word >> shift & 0xFFFF);
    return (sum / 0xFFFF - 2) * std::sqrt(3.0F);
  }
  // Around 1. Its logarithm has that standard deviation.
  float factor(float sigma) { return std::exp(sigma * bell()); }

  // A unit vector, which lies in the plane of a flat patch.
  Vector direction() { return direction_near({0, 0, 1e-9}, 1); }
  Vector direction_near(const Vector& wanted, double scatter) {
    return unit({is_flat_ ? 0 : wanted[kZ] + scatter * bell(), wanted[kY] + scatter * bell(),
                 wanted[kX] + scatter * bell()});
  }
  // Three unit vectors at right angles. In a flat patch, the last one leaves the plane.
  Matrix axes_along(const Vector& first) {
    const Vector second = unit(cross(first, is_flat_ ? Vector{1, 0, 0} : direction()));
    return {first, second, cross(first, second)};
  }

 private:
  bool is_flat_;
};

}  // namespace starfeed
