// Where this process is, and who.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace starfeed {

// A file that is installed with the program, in ../lib/starfeed.
std::filesystem::path installed_file(std::string_view name);

std::optional<std::string> environment_variable(const char* name);

// The same in all processes and containers of one running host.
std::string boot_id();

// Hexadecimal digits that nobody can guess.
inline constexpr size_t kRandomIdLength = 32;
std::string random_id();

}  // namespace starfeed
