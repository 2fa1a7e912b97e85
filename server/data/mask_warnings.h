// Signs that a mask is not what its maker meant. They can be wrong, so they only warn.
#pragma once

#include <string>
#include <vector>

#include "server/data/mask.h"
#include "server/data/pixels.h"

namespace starfeed {

// Every such warning has this in it.
inline constexpr std::string_view kLooksBinary = "looks binary";

// How a mask was read.
struct MaskOrigin {
  std::string file;
  MaskKind kind;
  std::string axes;
  int colour_bits;  // Of each channel, where they were taken for colours unasked; otherwise 0.
};

// Both add to `warnings`. The first is for a mask with its file's values, and the second for its
// objects, before holes are filled.
void warn_of_values(const MaskOrigin& origin, const Mask& mask, std::vector<std::string>& warnings);
void warn_of_objects(const MaskOrigin& origin, const Mask& mask, const Pixels& pixels,
                     std::vector<std::string>& warnings);

}  // namespace starfeed
