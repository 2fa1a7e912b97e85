// What the training data is like.
#pragma once

#include <map>
#include "kernels/labels/object_shape.h"
#include "server/image/source_image.h"

namespace starfeed {

struct DataStatistics {
  explicit DataStatistics(std::span<const SourceImage> images);

  // Of the objects' bounding boxes, per axis. Precondition: there is an object.
  Vec3 extents_at(double quantile) const;
  int64_t objects_larger_than(const Vec3& patch) const;

  Vec3 smallest_image{};  // Per axis.
  Vec3 largest_image{};
  int64_t empty_images = 0;
  double foreground_share = 0;
  std::vector<Vec3> extents;
  std::map<int32_t, int64_t> objects_by_class;
  VoxelSize voxel_size{};  // Where all files agree on it within a tenth.
};

// A few hundred of the objects, or fewer in 3D. Throws DataError.
std::vector<ObjectShape> sample_shapes(std::span<const SourceImage> images, int dimensions);

}  // namespace starfeed
