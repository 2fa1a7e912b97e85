// From a folder of data to the text of a config for it.
#pragma once

#include "server/init/draft.h"

namespace starfeed {

struct ProposedConfig {
  std::string text;
  std::vector<std::string> notes;  // On what was chosen, for people.
};

// Writes nothing. Throws DataError and ConfigError.
ProposedConfig propose_config(const InitOptions& options);

}  // namespace starfeed
