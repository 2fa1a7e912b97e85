// The engine's metrics, in Prometheus's text format.
#pragma once

#include <string>

#include "server/service/engine.h"

namespace starfeed {

std::string metrics_text(const Engine& engine);

}  // namespace starfeed
