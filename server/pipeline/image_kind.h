// Tells the kind of microscopy by how some objects stand out from their surroundings.
#pragma once

#include <span>

#include "server/data/source_image.h"

namespace starfeed {

// Fluorescence, if there is nothing to go by. Throws DataError.
ImageKind find_image_kind(std::span<const SourceImage> images);

}  // namespace starfeed
