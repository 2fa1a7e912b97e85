// What a recipe needs to know of the training objects: their sizes, and the kind of microscopy.
#pragma once

#include "server/dataset/dataset.h"

namespace starfeed {

// Sets the data's median extents, anisotropy and kind, and each training image's diameter. Throws
// DataError.
void measure_objects(Dataset& data);

}  // namespace starfeed
