#include "server/survey/survey.h"

#include <cmath>

namespace starfeed {

Survey::Survey(std::span<const SourceImage> images) {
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

Vec3 Survey::extents_at(double quantile) const {
  Vec3 result{};
  std::vector<int> along(extents.size());
  const auto rank = along.begin() + std::lround(quantile * static_cast<double>(along.size() - 1));
  for (int axis = 0; axis < 3; ++axis) {
    std::transform(extents.begin(), extents.end(), along.begin(),
                   [&](const Vec3& extent) { return extent[axis]; });
    std::nth_element(along.begin(), rank, along.end());
    result[axis] = *rank;
  }
  return result;
}

int64_t Survey::objects_larger_than(const Vec3& patch) const {
  return std::count_if(extents.begin(), extents.end(), [&](const Vec3& extent) {
    return extent[kZ] > patch[kZ] || extent[kY] > patch[kY] || extent[kX] > patch[kX];
  });
}

}  // namespace starfeed
