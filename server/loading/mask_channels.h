// Masks whose channels hold different things, as data.mask_channels says.
#pragma once

#include "server/formats/raw_array.h"

namespace starfeed {

// The ids, or by `role` the classes, without the axis of the channels. Throws DataError.
RawArray merge_mask_channels(const std::string& file, const RawArray& mask,
                             std::span<const int> channels, ReadRequest::Role role);

}  // namespace starfeed
