#pragma once

#include "kernels/encoding/encoding.h"
#include "starfeed/client.h"
#include "starfeed/v1/starfeed.pb.h"

namespace starfeed::client {

// A stream's arrays as the daemon describes them, checked against the slots on offer.
class Layout {
 public:
  // `opened` must outlive it.
  explicit Layout(const v1::Opened& opened);

  // A batch with one sample per source, in a slot, or without one in new memory.
  Batch make_batch(std::vector<Source> sources, std::shared_ptr<std::byte> slot) const;
  // `batch` has been made for the header's samples.
  void expand(const v1::Packed& header, Section payload, Batch& batch) const;

 private:
  const v1::Opened& opened_;
  std::vector<EncodedArray> encoded_;
  size_t bytes_ = 0;
};

}  // namespace starfeed::client
