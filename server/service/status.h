#pragma once

#include "server/service/engine.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed {

v1::TargetStatus status_of(const Engine& engine, const Target& target);

// Without the streams.
v1::GetStatusResponse status_of(const Engine& engine);

}  // namespace starfeed
