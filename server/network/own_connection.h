#pragma once

namespace starfeed {

// Whether an accepted TCP connection comes from this user, over loopback.
bool is_own_connection(int connection);

}  // namespace starfeed
