// A window is picked for what it holds, but a warp turns the patch away from the window's corners
// and edges. This keeps what it was picked for in view.
#pragma once

#include <functional>

#include "server/augment/random.h"
#include "server/image/source_image.h"

namespace starfeed {

// What a patch must show.
struct Subject {
  enum class Kind { kLabelledPixel, kForeground, kObject };
  Kind kind;
  // For kObject: all of it lies within the margins, along each axis where there is room for that.
  int32_t code = 0;
  Vec3 margin{};
};

// Sets the geometry's origin to one from `sample_origin`, whose windows hold the subject. If a few
// tries do not bring that into the warped patch, it moves the window, even beyond the image's edge.
// Throws DataError.
void place_window(const SourceImage& image, const Vec3& patch, const Subject& subject,
                  const std::function<Vec3()>& sample_origin, Random& random, Geometry& geometry);

}  // namespace starfeed
