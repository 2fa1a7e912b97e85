// Finds a part of an image that has objects and no labels.
#pragma once

#include "server/check/faults/tiles.h"

namespace starfeed {

// In the crop's pixels. `prediction` is MaskFit's, and `object_pixels` a usual object's area.
std::optional<Box> find_unlabelled(const Tiles& tiles, const TileMask& mask,
                                   const TileValues& prediction, int64_t object_pixels);

}  // namespace starfeed
