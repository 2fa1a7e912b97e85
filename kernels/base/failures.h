// What the kernels throw that is not a fault of their own.
#pragma once

#include <stdexcept>

namespace starfeed {

// The device cannot do what was asked of it. The message is for the user.
struct [[gnu::visibility("default")]] DeviceFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A limit of the kernels that shows only on some patches. The message gives the remedy.
struct RecipeTooLarge : std::length_error {
  using std::length_error::length_error;
};

}  // namespace starfeed
