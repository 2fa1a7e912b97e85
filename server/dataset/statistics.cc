#include "server/dataset/statistics.h"

#include <cmath>
#include "server/common/quantile.h"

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

// Its pixel that is nearest to its centre of mass.
Vec3 centre_of(const ObjectShape& object) {
  Vector mean{};
  for_each_pixel(object.box, [&](const Vec3& pixel) {
    if (!object.holds(pixel)) return;
    for (int axis = 0; axis < 3; ++axis)
      mean[axis] += pixel[axis] / static_cast<double>(object.pixels);
  });
  const auto away = [&](const Vec3& p) {
    return std::hypot(p[kZ] - mean[kZ], p[kY] - mean[kY], p[kX] - mean[kX]);
  };
  Vec3 best = object.centre;
  for_each_pixel(object.box, [&](const Vec3& pixel) {
    if (object.holds(pixel) && away(pixel) < away(best)) best = pixel;
  });
  return best;
}

ObjectShape shape_of_object(const SourceImage& image, int32_t code, const Box& box) {
  const ObjectPlace& place = image.places[code];
  ObjectShape object{image.mask.shape, box, place.pixel, place.pixels, !image.warnings.empty()};
  Region part = image.labels_in(box);
  part.view.hole_mark = kHoleMark;
  for_each_pixel(box, [&](const Vec3& pixel) {
    const int32_t label = part.label_at(pixel);
    object.inside.push_back(label == code || label == code + kHoleMark);
    object.pixels += label == code + kHoleMark ? 1 : 0;
  });
  if (box == place.box) object.centre = centre_of(object);
  return object;
}

}  // namespace

DataStatistics::DataStatistics(std::span<const SourceImage> images) {
  if (images.empty()) return;
  smallest_image = images[0].mask.shape;
  voxel_size = images[0].voxel_size;
  double pixels = 0;
  for (const SourceImage& image : images) {
    for (int axis = 0; axis < 3; ++axis) {
      smallest_image[axis] = std::min(smallest_image[axis], image.mask.shape[axis]);
      largest_image[axis] = std::max(largest_image[axis], image.mask.shape[axis]);
      if (std::abs(image.voxel_size[axis] - voxel_size[axis]) > voxel_size[axis] / 10)
        voxel_size[axis] = 0;
    }
    pixels += static_cast<double>(volume(image.mask.shape));
    empty_images += image.mask.object_count() == 0 ? 1 : 0;
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      extents.push_back(image.places[code].box.shape());
      foreground_share += static_cast<double>(image.places[code].pixels);
      if (!image.classes.by_code.empty()) ++objects_by_class[image.classes.by_code[code]];
    }
  }
  foreground_share /= pixels;
}

Vec3 DataStatistics::extents_at(double quantile) const {
  Vec3 result{};
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<int> along(extents.size());
    std::ranges::transform(extents, along.begin(),
                           [&](const Vec3& extent) { return extent[axis]; });
    result[axis] = quantile_of(std::move(along), quantile);
  }
  return result;
}

int64_t DataStatistics::objects_larger_than(const Vec3& patch) const {
  return std::count_if(extents.begin(), extents.end(),
                       [&](const Vec3& extent) { return !fits_within(extent, patch); });
}

std::vector<ObjectShape> sample_shapes(std::span<const SourceImage> images, int dimensions) {
  int64_t objects = 0;
  for (const SourceImage& image : images) objects += image.mask.object_count();
  const int64_t stride = ceil_div<int64_t>(objects, dimensions == 2 ? 500 : 60);
  std::vector<ObjectShape> shapes;
  int64_t number = 0;
  for (const SourceImage& image : images) {
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      const Box box = box_to_search(image.places[code]);
      // A larger object would take minutes, and no patch would hold it.
      if (number++ % stride == 0 && volume(box.shape()) <= 1 << 22)
        shapes.push_back(shape_of_object(image, code, box));
    }
  }
  return shapes;
}

}  // namespace starfeed
