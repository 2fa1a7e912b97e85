// A hole is the background that an object encloses without the help of another object or of the
// image's edge. Of nested objects the innermost has it, and no label is overwritten.
#pragma once

#include "server/image/source_image.h"

namespace starfeed {

// Gives each object its holes.
void fill_holes(Mask& mask, int dimensions);

// Gives the holes their own codes, as SourceView says. They stay background, but a target can fill
// them, even where the patch's edge opens one.
void mark_holes(SourceImage& image, int dimensions);

}  // namespace starfeed
