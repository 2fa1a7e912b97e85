// Bad input throws an Error, whose message says what is wrong, where, and what to do.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

#include "kernels/base/failures.h"
#include "server/common/text.h"

namespace starfeed {

enum class ErrorKind { kOther, kConfig, kData, kDevice, kBusy };

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, std::string_view message)
      : std::runtime_error(printable(message)), kind_(kind) {}

  ErrorKind kind() const { return kind_; }
  // The path of the setting at fault, where that is known.
  const std::string& key() const { return key_; }

 protected:
  std::string key_;

 private:
  ErrorKind kind_;
};

template <ErrorKind kKind>
struct ErrorOfKind : Error {
  template <class... Args>
  explicit ErrorOfKind(fmt::format_string<Args...> format, Args&&... args)
      : Error(kKind, fmt::format(format, std::forward<Args>(args)...)) {}

  ErrorOfKind about(const std::string& key) && {
    key_ = key;
    return std::move(*this);
  }
};

using ConfigError = ErrorOfKind<ErrorKind::kConfig>;  // Names a key.
using DataError = ErrorOfKind<ErrorKind::kData>;      // Names a file.
using DeviceError = ErrorOfKind<ErrorKind::kDevice>;  // Names a device.
using BusyError = ErrorOfKind<ErrorKind::kBusy>;      // May pass by itself.
using RunError = ErrorOfKind<ErrorKind::kOther>;

// Any exception, as an Error.
inline Error as_error(const std::exception& exception) {
  if (const auto* error = dynamic_cast<const Error*>(&exception)) return *error;
  if (dynamic_cast<const DeviceFailure*>(&exception) != nullptr) {
    return {ErrorKind::kDevice, exception.what()};
  }
  if (dynamic_cast<const std::bad_alloc*>(&exception) != nullptr) {
    return {ErrorKind::kOther,
            "the daemon ran out of memory: use less data, or a smaller batch_size or patch_size."};
  }
  if (dynamic_cast<const RecipeTooLarge*>(&exception) != nullptr) {
    return {ErrorKind::kConfig, exception.what()};
  }
  return {ErrorKind::kOther, exception.what()};
}

}  // namespace starfeed
