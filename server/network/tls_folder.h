// Where a user's daemons keep the key and the certificate that they make for themselves, and where
// that user's clients find the certificate. The C++ client includes this header too.
#pragma once

#include <pwd.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace starfeed {

// The certificate has this name, as one certificate serves many hosts.
inline constexpr const char* kDaemonName = "starfeed";
inline constexpr const char* kCertificateFile = "certificate.pem";
inline constexpr const char* kKeyFile = "key.pem";

inline std::filesystem::path tls_folder() {
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::filesystem::path(value == nullptr ? "" : value);
  };
  if (auto folder = variable("STARFEED_TLS_DIR"); !folder.empty()) return folder;
  if (auto folder = variable("XDG_CONFIG_HOME"); folder.is_absolute()) return folder / "starfeed";
  if (auto home = variable("HOME"); home.is_absolute()) return home / ".config/starfeed";
  passwd entry{};
  passwd* user = nullptr;
  std::array<char, 16384> buffer{};
  getpwuid_r(geteuid(), &entry, buffer.data(), buffer.size(), &user);
  return std::filesystem::path(user == nullptr ? "/" : user->pw_dir) / ".config/starfeed";
}

// Empty if there is none.
inline std::string stored_certificate() {
  std::ostringstream text;
  text << std::ifstream(tls_folder() / kCertificateFile).rdbuf();
  return text.str();
}

}  // namespace starfeed
