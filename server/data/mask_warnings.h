// Signs that a mask is not what its maker meant. They can be wrong, so they only warn.
#pragma once

#include <string>
#include <vector>

#include "server/data/source_image.h"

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

// The warnings advise a data.mask_kind, which holds for all of these pairs. Where it would merge
// other masks' objects, this has them advise saving the one mask again.
void confine_remedies(std::span<std::vector<SourceImage>> frames_by_pair);

}  // namespace starfeed
