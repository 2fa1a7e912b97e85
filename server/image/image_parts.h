// Cuts a box out of a frame, and resamples it.
#pragma once

#include "server/image/source_image.h"

namespace starfeed {

// A box of one frame, which becomes an image of its own.
struct ImagePart {
  int64_t frame;
  Box box;
  Vec3 shape;  // The box's, unless it is resampled.
  bool is_held_out;
  Vec3 frame_origin{};  // It tells the windows of a slide apart.
};

// It keeps the frame's normalisation. Precondition: no piece of the mask is marked as cut.
SourceImage make_part(const std::string& name, const Pixels& pixels, const Mask& mask,
                      const ObjectClasses& classes, const ImagePart& part, int dimensions,
                      bool is_nearest);

}  // namespace starfeed
