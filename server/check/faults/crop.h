// The part of a frame that is judged: all of it, or the middle of a very large one.
#pragma once

#include "server/image/source_image.h"

namespace starfeed {

struct Crop {
  // Throws DataError.
  explicit Crop(const SourceImage& frame);

  Box box;
  Vec3 shape;
  Region region;
};

// A crop's labels, in its own pixels, with those that are ignored.
Buffer<Run> runs_of(const Crop& crop);

// Of the objects that are larger than specks, ascending. Of all, if there is no such object.
std::vector<int64_t> solid_areas(const SourceImage& frame);

}  // namespace starfeed
