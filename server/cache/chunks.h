// Cuts an image into the chunks of a cache entry, and puts any box of it together again.
#pragma once

#include "server/cache/entry_index.h"

namespace starfeed {

// Fills `out`, which has the image's bytes and lies at `start` in the entry.
std::vector<Chunk> write_chunks(const SourceImage& image, std::byte* out, uint64_t start);

// As ImageStore::read. Returns false if the file is missing or damaged.
bool read_chunks(const std::filesystem::path& file, const SourceImage& image,
                 std::span<const Chunk> chunks, const Box& box, std::byte* pixels,
                 std::byte* codes);

}  // namespace starfeed
