#include "kernels/targets/stardist/star_fit.h"

#include "kernels/targets/stardist/ray_faces.h"
#include "kernels/targets/stardist/ray_table.h"

namespace starfeed::stardist {
namespace {

std::vector<float> distances_in(const ObjectShape& object, const RayTable& table) {
  const auto [z, y, x] = object.centre;
  std::vector<float> distances;
  for (int ray = 0; ray < table.ray_count(); ++ray) {
    size_t steps = 0;
    for (const RayTable::Probe& probe : table.probes(ray)) {
      if (!object.holds({z + probe.shift[kZ], y + probe.shift[kY], x + probe.shift[kX]})) break;
      ++steps;
    }
    distances.push_back(
        table.distances()[std::min<size_t>(steps, table.length() - 1) * table.ray_count() + ray]);
  }
  return distances;
}

double fit_of(const ObjectShape& object, const RayTable& table, const std::vector<RayFace>& faces) {
  const std::vector<float> distances = distances_in(object, table);
  // A ray ends a step beyond the object.
  const Box around = object.box.grown({2, 2, 2}).intersect({{}, object.image_shape});
  double both = 0;
  auto either = static_cast<double>(object.pixels);
  size_t face = 0;  // Neighbours mostly lie in the same cone.
  for_each_pixel(around, [&](const Vec3& pixel) {
    Vector offset{};
    for (int axis = 0; axis < 3; ++axis) offset[axis] = pixel[axis] - object.centre[axis];
    double reach = HUGE_VAL;
    for (size_t tried = 0; tried < faces.size(); ++tried, face = (face + 1) % faces.size()) {
      reach = faces[face].reach(offset, distances.data());
      if (reach != HUGE_VAL) break;
    }
    if (reach < 1 - 1e-6) ++(object.holds(pixel) ? both : either);
  });
  return both / either;
}

}  // namespace

std::optional<StarFit> star_fit(std::span<const ObjectShape> objects, Spec spec) {
  // Polyhedra fit even nuclei more loosely than polygons do.
  const double poor_fit = spec.dimensions == 2 ? 0.8 : 0.6;
  const int64_t tiny = spec.dimensions == 2 ? 50 : 300;
  const std::vector<RayFace> faces = ray_faces(spec);
  double sum = 0;
  double poor = 0;
  int count = 0;
  for (const ObjectShape& object : objects) {
    spec.patch = object.box.shape();
    if (RayTable::length_needed(spec) > 1 << 13) continue;  // It would take minutes.
    const double fit = fit_of(object, RayTable(spec), faces);
    sum += fit;
    // A mask that is misread needs a remedy of its own, and no other target.
    if (fit < poor_fit && object.pixels > tiny && !object.may_be_misread) ++poor;
    ++count;
  }
  return count > 0 ? std::optional(StarFit{sum / count, poor / count}) : std::nullopt;
}

}  // namespace starfeed::stardist
