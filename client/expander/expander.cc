// The daemon's expander, for the Python client to call through ctypes. It runs in the trainer's
// process, so it links nothing but the C library.
#include "client/expander/exported.h"
#include "kernels/encoding/expand.h"

// Expands a packed batch, and advances each of `outs` past its array. `section_bytes` is
// [sample][section]. Returns what is wrong, or null. The name changes with the arguments, since the
// client may be of another version.
extern "C" STARFEED_EXPORTED const char* starfeed_expand_2(const starfeed::EncodedArray* arrays,
                                                           size_t array_count,
                                                           const uint64_t* section_bytes,
                                                           size_t samples, size_t sections,
                                                           const std::byte* payload,
                                                           size_t payload_bytes, std::byte** outs) {
  starfeed::Section rest(payload, payload_bytes);
  for (size_t i = 0; i < samples; ++i) {
    if (const char* fault = starfeed::expand_sample(
            {arrays, array_count}, {section_bytes + i * sections, sections}, rest, outs))
      return fault;
  }
  return rest.empty() ? nullptr : "a batch that is too long";
}
