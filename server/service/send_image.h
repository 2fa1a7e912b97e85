#pragma once

#include <functional>

#include "server/dataset/dataset.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

// Stops when `send` returns false. Throws Error.
void send_image(const Dataset& data, const v1::GetImageRequest& request,
                const std::function<bool(const v1::GetImageResponse&)>& send);

}  // namespace starfeed
