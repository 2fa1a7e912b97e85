// Cuts a box out of a frame, and resamples it.
#pragma once

#include "server/data/pairing.h"
#include "server/data/source_image.h"

namespace starfeed {

// It keeps the frame's normalisation. Precondition: no piece of the mask is marked as cut.
SourceImage make_part(const std::string& name, const Pixels& pixels, const Mask& mask,
                      const ObjectClasses& classes, const ImagePart& part, int dimensions);

}  // namespace starfeed
