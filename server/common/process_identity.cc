#include "server/common/process_identity.h"

#include <fmt/core.h>

#include <fstream>
#include <random>

namespace starfeed {

namespace fs = std::filesystem;

fs::path installed_file(std::string_view name) {
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error).parent_path().parent_path() / "lib/starfeed" /
         name;
}

std::string boot_id() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id;
}

std::string random_id() {
  std::random_device device;
  std::string id;
  while (id.size() < kRandomIdLength) id += fmt::format("{:08x}", device());
  return id;
}

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

}  // namespace starfeed
