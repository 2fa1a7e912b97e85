// A daemon that a Windows client has started in WSL reads paths as Windows writes them.
#pragma once

#include <optional>
#include <string>

namespace starfeed {

// The client sets it to WSL's path of C:\.
inline constexpr const char* kWindowsDriveVariable = "STARFEED_WINDOWS_C";

// The path in WSL, or for any other daemon the text itself. Nothing if WSL cannot reach it.
std::optional<std::string> native_path(std::string text);

inline constexpr const char* kShareComplaint =
    "is on a network share or a drive that WSL does not see: copy the data to a local drive, or "
    "mount it in WSL and give that path";

}  // namespace starfeed
