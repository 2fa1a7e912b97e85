// What a daemon has done since it started.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "kernels/base/stages.h"

namespace starfeed {

// Thread-safe.
struct Counters {
  using Count = std::atomic<uint64_t>;

  struct Sent {
    Count batches;
    Count patches;
    Count bytes;
  };

  // In ErrorKind's order, and then the calls that were not let in.
  static constexpr std::array<std::string_view, 6> kErrorNames{"other",  "config",      "data",
                                                               "device", "unavailable", "access"};

  Sent shared;
  Sent packed;
  std::array<Count, kErrorNames.size()> errors;
  std::array<std::atomic<double>, kStageCount> stage_seconds;
  std::atomic<double> batch_seconds;
  std::atomic<int64_t> streams;
};

}  // namespace starfeed
