// What clients of version 0.1 get in place of encodings. They know StarDist's arrays alone.
#pragma once

#include "server/pipeline/batch_layout.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

void to_version_0_1(v1::Opened& opened);
void to_version_0_1(const BatchLayout& layout, v1::Packed::Sample& sample);

}  // namespace starfeed
