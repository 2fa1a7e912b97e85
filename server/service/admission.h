// The memory that streams may take, granted before any of it is allocated.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "kernels/base/mutex.h"
#include "server/config/recipe.h"

namespace starfeed {

struct StreamOptions {
  int channels = 1;
  bool with_labels = false;
  bool shared_memory = false;
  bool given_labels = false;
  int threads = 1;
};

struct StreamMemory {
  uint32_t usual_prefetch;
  // An estimate from above, for that many batches in flight.
  std::function<double(uint32_t prefetch)> bytes;
};

StreamMemory stream_memory(const Recipe& recipe, const StreamOptions& shape);

// How many shared-memory slots such a stream has.
uint32_t slot_count(uint32_t prefetch);

// Thread-safe. It must outlive its grants.
class MemoryBudget {
 public:
  struct Grant {
    uint32_t prefetch;
    std::shared_ptr<void> hold;  // The memory is free again when this is gone.
  };

  // Grants `wanted` batches in flight, or fewer where they would take over half of what is left,
  // so that later streams find room. Throws ConfigError for a stream that would not fit alone, and
  // BusyError.
  Grant admit(double limit, uint32_t wanted, const std::function<double(uint32_t)>& bytes_for);

  double granted() const;

 private:
  mutable Mutex mutex_;
  uint64_t granted_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace starfeed
