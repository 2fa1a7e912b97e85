// One function per subcommand. Each throws Error, which main() turns into the exit status.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace starfeed {

struct ServeOptions {
  std::optional<std::filesystem::path> config;
  std::vector<std::string> assignments;
  // For starfeed.local: stop when stdin closes, and listen on a private socket unless an
  // assignment says where.
  bool is_private = false;
};

void serve(const ServeOptions& options);

struct StatusOptions {
  std::string address = "127.0.0.1:50051";
  double timeout_seconds = 5;
  bool json = false;
};

void status(const StatusOptions& options);

}  // namespace starfeed
