// Headers that say which way round an array is meant: EXIF's tag, and NIfTI's place in space.
#pragma once

#include "server/formats/raw_array.h"

namespace starfeed {

// From 1 to 8. `exif` starts with its TIFF header. A damaged one is 1, as viewers take it.
int exif_orientation_of(std::span<const uint8_t> exif);

// It may lack its values.
void turn_as_shown(RawArray& image);

// Gives the mask the image's order and directions, if their headers put them on the same voxels.
// Returns false if the headers disagree about that, so that it is unknown how the two fit.
bool align_with(const RawArray& image, RawArray& mask, bool may_swap_axes);

}  // namespace starfeed
