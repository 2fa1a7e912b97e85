#pragma once

#include <string_view>

#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

// Writes a packed batch into `batch`, which a Layout has made, zeroed, for the header's samples.
void expand(const v1::Opened& opened, const v1::Packed& header, std::string_view body,
            Batch& batch);

}  // namespace starfeed::client
