// What a model's starfeed.json tells of the batches that trained it.
#pragma once

#include "server/config/config.h"

namespace starfeed {

struct RecordedRun {
  // The assignments win over its config and recipe. Throws ConfigError and DataError.
  RecordedRun(const std::filesystem::path& model, std::span<const std::string> assignments);

  Config config;
  std::string recipe;
  std::string data_fingerprint;
  uint64_t first_batch = 0;
  uint64_t steps_done = 0;
  bool had_augmenter = false;
};

}  // namespace starfeed
