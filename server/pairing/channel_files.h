// Joins the files that each hold one channel of an image.
#pragma once

#include "server/pairing/matching.h"

namespace starfeed {

// Each image is named after what the patterns' first * stands for, or all of them if that is not
// enough. Other files are left out. Throws DataError.
Files join_channels(const Files& files, std::span<const std::string> patterns);

}  // namespace starfeed
