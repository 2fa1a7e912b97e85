// From a folder of data to the text of a config for it.
#pragma once

#include <filesystem>
#include "server/config/steps/step_context.h"

namespace starfeed {

struct InitOptions {
  std::filesystem::path folder;
  std::filesystem::path output = "config.yaml";  // Or "-" for stdout.
  std::optional<int> dimensions;
  std::vector<std::string> assignments;
};

struct ProposedConfig {
  std::string text;
  ImageKind kind;  // Whose preset it has.
};

// Writes nothing. Throws DataError and ConfigError.
ProposedConfig propose_config(const InitOptions& options);

}  // namespace starfeed
