#pragma once

#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

// A stream's arrays, checked against each other and against the slots on offer.
struct Layout {
  struct Entry {
    Array Batch::*member;
    Array full;
    size_t sample_bytes, slot_offset, heap_offset;
  };

  explicit Layout(const v1::Opened& opened);

  // A batch with one sample per source, in a slot, or without one in new, zeroed memory.
  Batch make_batch(std::vector<Source> sources, std::shared_ptr<std::byte> slot) const;

  std::vector<Entry> entries;
  size_t batch_size = 0;
  size_t heap_bytes = 0;
};

}  // namespace starfeed::client
