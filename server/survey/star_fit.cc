#include "server/survey/star_fit.h"

#include <fmt/core.h>

#include <cmath>

#include "kernels/targets/stardist/ray_faces.h"
#include "kernels/targets/stardist/ray_table.h"

namespace starfeed {
namespace {

// One id in pieces that lie far apart has a huge box, but its shape reaches only around one piece.
Box box_to_search(const ObjectPlace& place) {
  constexpr int kReach = 32;
  const int64_t size = volume(place.box.shape());
  if (size < 1 << 16 || size < 32 * place.pixels) return place.box;
  const auto [z, y, x] = place.pixel;
  return Box{{z - kReach, y - kReach, x - kReach}, {z + kReach, y + kReach, x + kReach}}.intersect(
      place.box);
}

class Object {
 public:
  Object(const SourceImage& image, int32_t code)
      : code_(code),
        place_(image.places[code]),
        box_(box_to_search(place_)),
        part_(image.region(box_)) {
    part_.view.hole_mark = kHoleMark;  // StarDist's target fills the holes.
    for_each_pixel(box_, [&](const Vec3& pixel) {
      pixels_ += part_.label_at(pixel) == code_ + kHoleMark ? 1 : 0;
    });
  }

  double fit(stardist::Spec spec, const std::vector<stardist::RayFace>& faces,
             const Vec3& image_shape) const {
    spec.patch = box_.shape();
    const Vec3 from = box_ == place_.box ? centre() : place_.pixel;
    const std::vector<float> distances = distances_from(from, stardist::RayTable(spec));
    Box around;  // A ray ends a step beyond the object.
    for (int axis = 0; axis < 3; ++axis) {
      around.lo[axis] = std::max(box_.lo[axis] - 2, 0);
      around.hi[axis] = std::min(box_.hi[axis] + 2, image_shape[axis]);
    }
    double both = 0;
    auto either = static_cast<double>(pixels_);
    size_t face = 0;  // Neighbours mostly lie in the same cone.
    for_each_pixel(around, [&](const Vec3& pixel) {
      Vector offset{};
      for (int axis = 0; axis < 3; ++axis) offset[axis] = pixel[axis] - from[axis];
      double reach = HUGE_VAL;
      for (size_t tried = 0; tried < faces.size(); ++tried, face = (face + 1) % faces.size()) {
        reach = faces[face].reach(offset, distances.data());
        if (reach != HUGE_VAL) break;
      }
      if (reach < 1 - 1e-6) ++(holds(pixel) ? both : either);
    });
    return both / either;
  }

 private:
  bool holds(const Vec3& pixel) const {
    if (Box::at(pixel, {1, 1, 1}).intersect(box_).empty()) return false;
    const int32_t label = part_.label_at(pixel);
    return label == code_ || label == code_ + kHoleMark;
  }

  // Its pixel that is nearest to its centre of mass.
  Vec3 centre() const {
    Vector mean{};
    for_each_pixel(place_.box, [&](const Vec3& pixel) {
      if (!holds(pixel)) return;
      for (int axis = 0; axis < 3; ++axis) mean[axis] += pixel[axis] / static_cast<double>(pixels_);
    });
    const auto away = [&](const Vec3& p) {
      return std::hypot(p[kZ] - mean[kZ], p[kY] - mean[kY], p[kX] - mean[kX]);
    };
    Vec3 best = place_.pixel;
    for_each_pixel(place_.box, [&](const Vec3& pixel) {
      if (holds(pixel) && away(pixel) < away(best)) best = pixel;
    });
    return best;
  }

  std::vector<float> distances_from(const Vec3& from, const stardist::RayTable& table) const {
    std::vector<float> distances;
    for (int ray = 0; ray < table.ray_count(); ++ray) {
      size_t steps = 0;
      for (const stardist::RayTable::Probe& probe : table.probes(ray)) {
        if (!holds({from[kZ] + probe.shift[kZ], from[kY] + probe.shift[kY],
                    from[kX] + probe.shift[kX]}))
          break;
        ++steps;
      }
      distances.push_back(
          table.distances()[std::min<size_t>(steps, table.length() - 1) * table.ray_count() + ray]);
    }
    return distances;
  }

  int32_t code_;
  const ObjectPlace& place_;
  Box box_;
  Region part_;
  int64_t pixels_ = place_.pixels;
};

}  // namespace

std::optional<std::string> StarFit::advice() const {
  if (poor_share < 0.05) return std::nullopt;
  return fmt::format(
      "{:.0f} % of the objects are far from star-convex, so StarDist cannot draw them whole: "
      "targets: [cellpose] suits long and branched cells, and Starfeed's examples/cellpose_unet.py "
      "trains on "
      "it",
      100 * poor_share);
}

std::optional<StarFit> star_fit(std::span<const SourceImage> images, const stardist::Spec& spec) {
  // Polyhedra fit even nuclei more loosely than polygons do.
  const double poor_fit = spec.dimensions == 2 ? 0.8 : 0.6;
  const int64_t tiny = spec.dimensions == 2 ? 50 : 300;
  const int64_t most_objects = spec.dimensions == 2 ? 500 : 60;
  int64_t objects = 0;
  for (const SourceImage& image : images) objects += image.mask.object_count();
  const int64_t stride = std::max<int64_t>(ceil_div(objects, most_objects), 1);
  const std::vector<stardist::RayFace> faces = stardist::ray_faces(spec);
  double sum = 0;
  double poor = 0;
  int count = 0;
  int64_t number = 0;
  for (const SourceImage& image : images) {
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      if (number++ % stride != 0) continue;
      stardist::Spec own = spec;
      own.patch = box_to_search(image.places[code]).shape();
      // Such an object would take minutes, and no patch would hold it.
      if (volume(own.patch) > 1 << 22 || stardist::RayTable::length_needed(own) > 1 << 13) continue;
      const double fit = Object(image, code).fit(spec, faces, image.mask.shape);
      sum += fit;
      // A mask that is misread needs its own remedy, and no other target.
      if (fit < poor_fit && image.places[code].pixels > tiny && image.warnings.empty()) ++poor;
      ++count;
    }
  }
  return count > 0 ? std::optional(StarFit{sum / count, poor / count}) : std::nullopt;
}

}  // namespace starfeed
