#pragma once

#include <stdexcept>

namespace starfeed {

// The device cannot do what was asked of it. The message is for the user.
struct [[gnu::visibility("default")]] DeviceFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace starfeed
