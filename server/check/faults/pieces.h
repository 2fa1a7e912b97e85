// Slips of the hand in a mask: stray pixels, and an id that is used twice.
#pragma once

#include "server/check/faults/crop.h"

namespace starfeed {

struct Slips {
  int64_t count = 0;
  int32_t label = 0;  // These two are of an example.
  Vec3 pixel{};
};

struct PieceFaults {
  Slips strays;
  Slips split_objects;
};

// `object_pixels` is a usual object's area.
PieceFaults find_piece_faults(const Crop& crop, std::span<const Run> runs, int64_t object_pixels);

}  // namespace starfeed
