#pragma once

#include "kernels/base/mutex.h"
#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

// A stream's shared memory, which stays mapped until the stream and its batches are gone.
class Slots : public std::enable_shared_from_this<Slots> {
 public:
  struct Lease {
    uint32_t slot = 0;
    std::shared_ptr<std::byte> memory;  // Frees the slot when dropped, on any thread.
  };

  // Null if the daemon's socket is out of reach, as it is from another host.
  static std::shared_ptr<Slots> take(const v1::SharedMemory& offer);

  // Without memory if every slot is in use.
  Lease lease();

 private:
  std::vector<std::shared_ptr<std::byte>> mappings_;
  Mutex mutex_;
  std::vector<uint32_t> free_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace starfeed::client
