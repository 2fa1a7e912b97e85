#pragma once

#include <random>

#include "tests/kernels/reference_targets.h"

namespace starfeed::reference {

inline int between(std::mt19937& random, int low, int high) {
  return low + static_cast<int>(random() % (high - low + 1));
}

// Boxes and balls that overlap, touch, share ids, are cut by the edge or are ignored, and specks.
inline Labels random_labels(const Vec3& shape, std::mt19937& random) {
  Labels labels{shape, std::vector<int32_t>(volume(shape), between(random, 0, 5) / 5)};
  for (int objects = between(random, 0, 10); objects > 0; --objects) {
    Vec3 centre{};
    for (int axis = 0; axis < 3; ++axis) centre[axis] = between(random, 0, shape[axis] - 1);
    const int radius = between(random, 0, 9);
    const bool ball = between(random, 0, 2) > 0;
    const int32_t label = between(random, -1, 5);
    int32_t* value = labels.values.data();
    for_each_pixel(shape, {1, 1, 1}, [&](const Vec3& p) {
      const Vec3 d{std::abs(p[0] - centre[0]), std::abs(p[1] - centre[1]),
                   std::abs(p[2] - centre[2])};
      if ((ball ? std::hypot(d[0], d[1], d[2]) : std::max({d[0], d[1], d[2]})) <= radius) {
        *value = label;
      }
      ++value;
    });
  }
  for (int specks = between(random, 0, 1) * 20; specks > 0; --specks) {
    labels.values[random() % labels.values.size()] = between(random, 0, 7);
  }
  return labels;
}

}  // namespace starfeed::reference
