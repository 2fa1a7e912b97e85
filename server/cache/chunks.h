// Cuts an image into the chunks of a cache entry, and puts any box of it together again.
#pragma once

#include <functional>

#include "server/cache/entry_index.h"

namespace starfeed {

// `append` writes bytes to the entry, and returns where they start.
std::vector<Chunk> write_chunks(const SourceImage& image,
                                const std::function<uint64_t(std::string_view)>& append);

// As ImageStore::read. Returns false if the file is missing or damaged.
bool read_chunks(const std::filesystem::path& file, const SourceImage& image,
                 std::span<const Chunk> chunks, const Box& box, std::byte* pixels,
                 std::byte* codes);

}  // namespace starfeed
