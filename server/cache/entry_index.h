// A cache entry is one file: the chunks of all frames, this index, and a trailer that finds it. The
// cache is derived, so the format may change at will; raise kCacheVersion with it, and with any
// change to how files are prepared.
#pragma once

#include <optional>
#include <string>

#include "server/image/source_image.h"

namespace starfeed {

inline constexpr uint64_t kCacheVersion = 8;

// Its pixels and then its codes, cut off at the image's edge.
struct Chunk {
  uint64_t offset;
  uint64_t checksum;
};

inline Vec3 chunk_shape(const Vec3& image) {
  return image[kZ] == 1 ? Vec3{1, 64, 128} : Vec3{16, 32, 32};
}

struct EntryIndex {
  struct Frame {
    SourceImage image;  // Without values, codes or store.
    std::vector<Chunk> chunks;
  };

  std::string source;  // The image's path, for people.
  uint64_t stamp = 0;  // Of the sizes and times of its files.
  std::vector<Frame> frames;
};

// With the trailer.
std::string encode_index(EntryIndex& index);

// Nothing if the file is missing, damaged or of another version.
std::optional<EntryIndex> read_index(const std::filesystem::path& file);

}  // namespace starfeed
