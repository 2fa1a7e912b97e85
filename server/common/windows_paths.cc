#include "server/common/windows_paths.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "server/common/text.h"

namespace starfeed {

std::optional<std::string> native_path(std::string text) {
  const char* drive_c = std::getenv(kWindowsDriveVariable);
  if (drive_c == nullptr) return text;
  std::ranges::replace(text, '\\', '/');
  if (text.starts_with("//?/") && !text.starts_with("//?/UNC/")) text.erase(0, 4);
  const std::string lower = lower_case(text);
  if (lower.starts_with("//wsl$/") || lower.starts_with("//wsl.localhost/")) {
    const size_t start = text.find('/', 2) + 1;
    const size_t distribution_end = text.find('/', start);
    const char* distribution = std::getenv("WSL_DISTRO_NAME");
    if (distribution != nullptr &&
        lower_case(distribution) != lower.substr(start, distribution_end - start))
      return std::nullopt;
    return distribution_end == std::string::npos ? "/" : text.substr(distribution_end);
  }
  if (lower.starts_with("//")) return std::nullopt;
  if (lower.size() < 3 || lower[0] < 'a' || lower[0] > 'z' || lower.substr(1, 2) != ":/")
    return text;
  const std::filesystem::path drives = (std::filesystem::path(drive_c) / "..").lexically_normal();
  const std::filesystem::path drive = drives / lower.substr(0, 1);
  if (std::error_code error; !std::filesystem::exists(drive, error)) return std::nullopt;
  return drive.string() + text.substr(2);
}

}  // namespace starfeed
