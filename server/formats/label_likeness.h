// Tells a label image from a picture by its values.
#pragma once

#include "server/formats/raw_array.h"

namespace starfeed {

// A last axis of at most this size is taken for colours.
inline constexpr int kMostColours = 4;

// Nothing if it cannot be read, or is too large for a look.
std::optional<bool> looks_like_labels(const std::filesystem::path& file);

}  // namespace starfeed
