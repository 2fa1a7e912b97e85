#include "server/cache/entry_index.h"

#include <xxhash.h>

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <fstream>
#include <sstream>

namespace starfeed {

// Cereal finds these by their arguments.
template <class Archive, class Plain>
requires std::is_aggregate_v<Plain> && std::is_trivially_copyable_v<Plain>
void serialize(Archive& archive, Plain& value) {
  archive(cereal::binary_data(&value, sizeof value));
}

template <class Archive>
void serialize(Archive& archive, EntryIndex::Frame& frame) {
  SourceImage& image = frame.image;
  archive(image.name, image.frame, image.origin, image.pixels.values, image.pixels.normalization,
          image.pixels.largest, image.pixels.is_remote, image.mask.shape, image.mask.codes,
          image.mask.ids, image.classes.file, image.classes.by_code, image.places, image.voxel_size,
          image.warnings, image.hash, image.picture, image.doubt, image.labelled.counts,
          image.overlaps, frame.chunks);
  image.foreground.list_fields(archive);
}

namespace {

struct Trailer {
  uint64_t index_bytes;
  uint64_t checksum;  // Seeded with the version.
};

uint64_t checksum_of(std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), kCacheVersion);
}

}  // namespace

std::string encode_index(EntryIndex& index) {
  std::ostringstream out;
  cereal::BinaryOutputArchive{out}(index.source, index.stamp, index.frames);
  std::string bytes = std::move(out).str();
  const Trailer trailer{bytes.size(), checksum_of(bytes)};
  bytes.append(reinterpret_cast<const char*>(&trailer), sizeof trailer);
  return bytes;
}

std::optional<EntryIndex> read_index(const std::filesystem::path& file) {
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(file, error);
  Trailer trailer{};
  if (error || size < sizeof trailer) return std::nullopt;
  std::ifstream in(file, std::ios::binary);
  const uint64_t end = size - sizeof trailer;
  in.seekg(static_cast<std::streamoff>(end))
      .read(reinterpret_cast<char*>(&trailer), sizeof trailer);
  if (!in || trailer.index_bytes > std::min(end, uint64_t{1} << 32)) return std::nullopt;
  std::string bytes(trailer.index_bytes, '\0');
  in.seekg(static_cast<std::streamoff>(end - bytes.size())).read(bytes.data(), std::ssize(bytes));
  if (!in || checksum_of(bytes) != trailer.checksum) return std::nullopt;
  std::istringstream whole(std::move(bytes));
  EntryIndex index;
  cereal::BinaryInputArchive{whole}(index.source, index.stamp, index.frames);
  return index;
}

}  // namespace starfeed
