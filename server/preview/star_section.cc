#include "server/preview/star_section.h"

#include <cmath>
#include <numbers>
#include <numeric>
#include <opencv2/core.hpp>

namespace starfeed {

StarSection::StarSection(const TargetSpec& spec, int row_axis, int column_axis) {
  if (spec.dimensions == 2) {
    for (size_t i = 0; i < spec.rays.size(); ++i) {
      spokes_.push_back({{spec.rays[i][kY], spec.rays[i][kX]}, {i, i, i}, {1, 0, 0}});
    }
    return;
  }
  std::vector<cv::Vec3d> rays;
  for (const Ray& ray : spec.rays)
    rays.push_back(cv::normalize(cv::Vec3d(ray[kZ], ray[kY], ray[kX])));
  std::vector<size_t> nearest(rays.size());
  std::iota(nearest.begin(), nearest.end(), 0);
  constexpr int kSpokes = 72;
  const size_t candidates = std::min<size_t>(rays.size(), 24);
  for (int i = 0; i < kSpokes; ++i) {
    cv::Vec3d direction;
    direction[row_axis] = std::sin(2 * std::numbers::pi * i / kSpokes);
    direction[column_axis] = std::cos(2 * std::numbers::pi * i / kSpokes);
    std::sort(nearest.begin(), nearest.end(),
              [&](size_t a, size_t b) { return rays[a].dot(direction) > rays[b].dot(direction); });
    // Of the triples that enclose the direction, the hull's face needs the least of its rays.
    Spoke best{{direction[row_axis], direction[column_axis]}, {}, {}};
    double least = HUGE_VAL;
    const auto consider = [&](size_t a, size_t b, size_t c) {
      const double whole = rays[a].dot(rays[b].cross(rays[c]));
      const std::array weights{direction.dot(rays[b].cross(rays[c])) / whole,
                               direction.dot(rays[c].cross(rays[a])) / whole,
                               direction.dot(rays[a].cross(rays[b])) / whole};
      const double sum = weights[0] + weights[1] + weights[2];
      if (std::abs(whole) < 1e-9 || std::min({weights[0], weights[1], weights[2]}) < -1e-9 ||
          sum >= least)
        return;
      least = sum;
      best.rays = {a, b, c};
      best.weights = weights;
    };
    for (size_t a = 0; a < candidates; ++a) {
      for (size_t b = 0; b < a; ++b) {
        for (size_t c = 0; c < b; ++c) consider(nearest[a], nearest[b], nearest[c]);
      }
    }
    if (least != HUGE_VAL) spokes_.push_back(best);
  }
}

std::vector<std::array<double, 2>> StarSection::corners(std::span<const float> distances) const {
  std::vector<std::array<double, 2>> result;
  for (const Spoke& spoke : spokes_) {
    double reciprocal = 0;
    for (int i = 0; i < 3; ++i)
      reciprocal += spoke.weights[i] / std::max(distances[spoke.rays[i]], 1e-3F);
    result.push_back({spoke.direction[0] / reciprocal, spoke.direction[1] / reciprocal});
  }
  return result;
}

}  // namespace starfeed
