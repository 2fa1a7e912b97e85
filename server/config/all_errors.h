// Reading a config stops at its first fault. This finds the others.
#pragma once

#include <functional>

#include "server/common/problems.h"
#include "server/config/config_node.h"

namespace starfeed {

// Calls `read` again and again, each time without the setting that it refused. Returns whether it
// got through in the end.
bool read_past_faults(ConfigNode& settings, Problems& problems, const std::function<void()>& read);

}  // namespace starfeed
