// The plan of a generated sample: its objects, and how they and their surroundings look.
#pragma once

#include <vector>

#include "kernels/base/shape.h"
#include "kernels/plan/scene_tables.h"

namespace starfeed {

struct Scene {
  SceneTable table{};
  std::vector<SceneObject> objects;
  std::vector<SceneArm> arms;
  std::vector<std::array<float, kLayerCount>> weights;  // By channel.
  // The objects of band i are band_objects[band_starts[i]] up to those of the next, in order.
  std::vector<int> band_starts;
  std::vector<int> band_objects;

  // As [z][y][1].
  static Vec3 bands_of(const Vec3& patch) {
    return ceil_div(patch, {kBandPlanes, kBandRows, patch[kX]});
  }
  // After the last object. Precondition: their boxes lie within the patch.
  void list_bands(const Vec3& patch);
};

}  // namespace starfeed
