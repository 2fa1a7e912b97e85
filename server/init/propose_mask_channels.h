// Tells from a mask's values what its channels hold.
#pragma once

#include "server/init/draft.h"

namespace starfeed {

// The key `mask_channels`, or nothing if the mask has no channels, or only colours.
std::optional<Setting> propose_mask_channels(const FilePair& pair);

}  // namespace starfeed
