// What a client tells a daemon on its host about the GPUs that it trains on.
#pragma once

#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

bool is_on_this_host(const v1::GetStatusResponse& daemon);

// Those that are given, or else the first visible one, by names that hold in every process. None
// for a daemon that is on another host or uses no GPU.
std::vector<std::string> training_ids(const v1::GetStatusResponse& daemon,
                                      const std::optional<std::vector<std::string>>& given);

}  // namespace starfeed::client
