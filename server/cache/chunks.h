// Cuts an image into the chunks of a cache entry, and puts any box of it together again.
#pragma once

#include <functional>

#include "server/cache/entry_index.h"
#include "server/common/file_descriptor.h"

namespace starfeed {

// The pixels and the codes of a box. Either may have no bytes, and then has no array.
struct ChunkedArrays {
  Box box;
  size_t pixel_bytes;
  size_t code_bytes;
};

// `append` writes bytes to the entry, and returns where they start.
std::vector<Chunk> write_chunks(const ChunkedArrays& arrays, const void* pixels, const void* codes,
                                const std::function<uint64_t(std::string_view)>& append);

// Fills in what the entry has of `box`. Either array may be null. Returns false if the entry is
// missing or damaged.
bool read_chunks(const FileDescriptor& entry, const ChunkedArrays& arrays,
                 std::span<const Chunk> chunks, const Box& box, std::byte* pixels,
                 std::byte* codes);

}  // namespace starfeed
