#include "kernels/plan/scene.h"

#include <numeric>

namespace starfeed {

void Scene::list_bands(const Vec3& patch) {
  const Vec3 bands = bands_of(patch);
  const auto for_each_band = [&](const SceneObject& object, const auto& visit) {
    const Box box{{object.lo[kZ] / kBandPlanes, object.lo[kY] / kBandRows, 0},
                  ceil_div({object.hi[kZ], object.hi[kY], 1}, {kBandPlanes, kBandRows, 1})};
    for_each_pixel(box, [&](const Vec3& at) { visit(flat_index(bands, at[kZ], at[kY], 0)); });
  };
  band_starts.assign(volume(bands) + 1, 0);
  for (const SceneObject& object : objects)
    for_each_band(object, [&](int64_t band) { ++band_starts[band]; });
  std::partial_sum(band_starts.begin(), band_starts.end(), band_starts.begin());
  band_objects.resize(band_starts.back());
  for (int i = static_cast<int>(objects.size()) - 1; i >= 0; --i)
    for_each_band(objects[i], [&](int64_t band) { band_objects[--band_starts[band]] = i; });
}

}  // namespace starfeed
