// Signs that a mask is not what its maker meant. They can be wrong, so they only warn.
#pragma once

#include <string>
#include <vector>

#include "server/data/mask.h"
#include "server/data/pixels.h"

namespace starfeed {

// Every such warning has this in it.
inline constexpr std::string_view kLooksBinary = "looks binary";

// Before holes are filled.
std::vector<std::string> guess_faults(const std::string& file, const Mask& mask,
                                      const Pixels& pixels);

}  // namespace starfeed
