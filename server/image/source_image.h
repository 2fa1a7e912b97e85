// One image with its mask, ready to be sampled.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "server/image/classes.h"
#include "server/image/foreground_index.h"
#include "server/image/labelled_index.h"
#include "server/image/picture.h"
#include "server/image/region.h"

namespace starfeed {

using Extents = std::array<double, 3>;

struct ObjectPlace {
  Box box;
  Vec3 pixel{};  // One of its own.
  // Bit 2 * axis for the image's first edge along that axis, and the next bit for its last: the
  // object and its reflection in that edge have no neck between them, and so look like one.
  uint16_t seamless_edges = 0;
  uint16_t has_holes = 0;  // That are marked. It is this wide to leave no padding in the cache.
  int64_t pixels = 0;
};

struct SourceImage;

// Keeps the pixels and codes of an image that is not in memory. Thread-safe.
class ImageStore {
 public:
  virtual ~ImageStore() = default;
  // Fills both arrays, which have the box's shape. `pixels` may be null. Throws DataError.
  virtual void read(const SourceImage& image, const Box& box, std::byte* pixels,
                    std::byte* codes) = 0;
  // Returns at once.
  virtual void fetch_ahead(const SourceImage& /*image*/, const Box& /*box*/) {}
};

struct SourceImage {
  std::string name;
  int64_t frame = 0;  // Among its file's time points and planes.
  Vec3 origin{};      // Within that frame, if it is a part of it.
  // With a store, the values and codes are empty, but of the right types.
  Pixels pixels;
  Mask mask;
  std::shared_ptr<ImageStore> store;
  ObjectClasses classes;
  std::vector<ObjectPlace> places;  // By code.
  ForegroundIndex foreground;
  LabelledIndex labelled;
  int64_t overlaps = 0;  // The outlines that lie on a larger one.
  VoxelSize voxel_size{};
  std::vector<std::string> warnings;
  std::string doubt;  // Why its mask looks misread, if it does.
  uint64_t hash = 0;  // Of the name, the pixels and the mask.
  Picture picture;
  bool is_left_out = false;  // As it is not labelled, or its mask is in doubt.
  bool is_generated = false;
  int source = 0;  // These two are as its FilePair's.
  int weight_group = 0;
  uint32_t pair = 0;  // Its LoadedPair's number.
  std::optional<double> weight;
  double diameter = 0;  // Of its median object, or else of the training data's.
  // As the data's. Only their pixels count. An unlabelled image may lack some.
  std::vector<std::shared_ptr<const SourceImage>> layers;

  int channels() const { return static_cast<int>(pixels.normalization.size()); }
  int64_t id_of(int32_t label) const { return label == kIgnoreLabel ? -1 : mask.ids[label]; }
  size_t pixel_bytes() const { return pixels.bytes_per_pixel(); }
  size_t code_bytes() const;
  // Of the pixels and the mask, wherever they are.
  size_t bytes() const { return volume(mask.shape) * (pixel_bytes() + code_bytes()); }
  // Of those that are in the cache, or of those that are in memory.
  size_t bytes_with_layers(bool in_cache) const;
  int64_t ignored_pixels() const;
  // Of the objects' bounding boxes, if there are any.
  std::optional<Extents> median_extents() const;

  // With a store, it has no pixels or labels.
  SourceView view() const;
  // It holds at least the box, which lies within the image. These three throw DataError.
  Region region(const Box& box, bool with_pixels = true) const;
  Region labels_in(const Box& box) const { return region(box, false); }
  bool has_object_in(const Box& box) const;
};

SourceImage make_source(std::string name, Pixels pixels, Mask mask, ObjectClasses classes,
                        int dimensions);

// With a blank image, and without the indexes that only sampling needs.
SourceImage make_label_source(Mask mask, ObjectClasses classes, int dimensions);

// Throws DataError if an object's class is above `class_count`.
void check_classes(std::span<const SourceImage> images, int class_count);

// In the plane, since Z is often coarser.
inline double diameter_of(const Extents& extents) { return (extents[kY] + extents[kX]) / 2; }

// Per axis. Nothing for an empty list.
std::optional<Extents> median_of(std::vector<Extents> extents);

}  // namespace starfeed
