// The targets as they are defined, pixel by pixel, sharing nothing with the kernels. The Python
// tests hold the same kernels against StarDist itself.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "kernels/targets/stardist/spec.h"

namespace starfeed::reference {

template <class Visit>
void for_each_pixel(const Vec3& shape, const Vec3& step, const Visit& visit) {
  for (int z = 0; z < shape[kZ]; z += step[kZ]) {
    for (int y = 0; y < shape[kY]; y += step[kY]) {
      for (int x = 0; x < shape[kX]; x += step[kX]) visit(Vec3{z, y, x});
    }
  }
}

struct Labels {
  Vec3 shape;
  std::vector<int32_t> values;

  int32_t at(const Vec3& p) const {
    for (int axis = 0; axis < 3; ++axis) {
      if (p[axis] < 0 || p[axis] >= shape[axis]) return 0;
    }
    return values[flat_index(shape, p[kZ], p[kY], p[kX])];
  }
};

inline float distance(const Labels& labels, const Vec3& from, const stardist::Ray& step,
                      int dimensions) {
  stardist::Ray offset{};
  Vec3 probe{};
  do {
    for (int axis = 0; axis < 3; ++axis) {
      offset[axis] += step[axis];
      probe[axis] = static_cast<int>(std::nearbyint(static_cast<float>(from[axis]) + offset[axis]));
    }
  } while (labels.at(probe) == labels.at(from));
  const float back = 0.5F / std::max(std::abs(step[kY]), std::abs(step[kX])) - 1;
  float squares = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const float part =
        dimensions == 3 ? std::nearbyint(offset[axis]) : offset[axis] + back * step[axis];
    squares += part * part;
  }
  return std::sqrt(squares);
}

// [grid pixel][ray]
inline std::vector<float> distances(const Labels& labels, const stardist::Spec& spec) {
  std::vector<float> result;
  for_each_pixel(spec.patch, spec.grid, [&](const Vec3& p) {
    for (const stardist::Ray& ray : spec.rays) {
      result.push_back(labels.at(p) > 0 ? distance(labels, p, ray, spec.dimensions) : 0);
    }
  });
  return result;
}

inline double depth(const Labels& labels, const Vec3& p, const stardist::Spec& spec, bool filled) {
  double nearest = 1e30;
  if (filled) {
    for (int axis = 3 - spec.dimensions; axis < 3; ++axis) {
      const int pixels = std::min(p[axis] + 1, labels.shape[axis] - p[axis]);
      nearest = std::min(nearest, pixels * spec.anisotropy[axis]);
    }
    return nearest;
  }
  const int32_t label = labels.at(p);
  const int32_t* other = labels.values.data();
  for_each_pixel(labels.shape, {1, 1, 1}, [&](const Vec3& q) {
    if (*other++ == label) return;
    double squares = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double part = (p[axis] - q[axis]) * spec.anisotropy[axis];
      squares += part * part;
    }
    nearest = std::min(nearest, squares);
  });
  return std::sqrt(nearest);
}

// [grid pixel]
inline std::vector<float> probabilities(Labels labels, const stardist::Spec& spec) {
  Vec3 grid = spec.grid;
  if (spec.dimensions == 2) {
    Labels coarse{spec.grid_shape(), {}};
    for_each_pixel(spec.patch, grid, [&](const Vec3& p) { coarse.values.push_back(labels.at(p)); });
    labels = coarse;
    grid = {1, 1, 1};
  }
  const bool filled = std::count(labels.values.begin(), labels.values.end(), labels.values[0]) ==
                      std::ssize(labels.values);
  std::vector<double> depths;
  std::map<int32_t, double> deepest;
  for_each_pixel(labels.shape, {1, 1, 1}, [&](const Vec3& p) {
    depths.push_back(labels.at(p) > 0 ? depth(labels, p, spec, filled) : 0);
    deepest[labels.at(p)] = std::max(deepest[labels.at(p)], depths.back());
  });
  std::vector<float> result;
  for_each_pixel(labels.shape, grid, [&](const Vec3& p) {
    const int32_t label = labels.at(p);
    const double pixel_depth = depths[flat_index(labels.shape, p[kZ], p[kY], p[kX])];
    result.push_back(static_cast<float>(label > 0 ? pixel_depth / deepest[label] : label));
  });
  return result;
}

}  // namespace starfeed::reference
