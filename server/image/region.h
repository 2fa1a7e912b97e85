// Reads single pixels of an image, wherever that is kept.
#pragma once

#include "server/image/pixels.h"

namespace starfeed {

// A part of an image, or all of it.
struct Region {
  SourceView view;
  Vec3 origin;

  // These are of a pixel of the image that lies within it.
  int64_t index_of(const Vec3& pixel) const {
    return flat_index(view.shape, pixel[kZ] - origin[kZ], pixel[kY] - origin[kY],
                      pixel[kX] - origin[kX]);
  }
  int32_t label_at(const Vec3& pixel) const {
    return view.patch_label(std::visit(
        [&](const auto* codes) { return uint32_t{codes[index_of(pixel)]}; }, view.labels));
  }
  // The sum of its stored channels.
  double grey_at(const Vec3& pixel) const;
};

// All of an image that is in memory. It is valid until either argument changes.
Region region_of(const Pixels& pixels, const Mask& mask);

}  // namespace starfeed
