#include "server/cache/entry_index.h"

#include <xxhash.h>

#include <cstring>
#include <fstream>

namespace starfeed {
namespace {

struct Trailer {
  uint64_t index_bytes;
  uint64_t checksum;  // Seeded with the version.
};

// Writes or reads, so that the fields are listed once.
class Archive {
 public:
  Archive() = default;
  explicit Archive(std::string_view bytes) : reading_(true), rest_(bytes) {}

  template <class... Fields>
  void operator()(Fields&... fields) {
    (transfer(fields), ...);
  }

  bool is_whole() const { return sound_ && rest_.empty(); }
  std::string& written() { return written_; }

 private:
  void transfer_bytes(void* data, size_t count) {
    if (count == 0) return;
    if (!reading_) {
      written_.append(static_cast<const char*>(data), count);
    } else if (!sound_ || count > rest_.size()) {
      sound_ = false;
    } else {
      std::memcpy(data, rest_.data(), count);
      rest_.remove_prefix(count);
    }
  }

  template <class T>
  void transfer(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transfer_bytes(&value, sizeof value);
    } else {
      using Item = typename T::value_type;
      constexpr bool kPlain = std::is_trivially_copyable_v<Item>;
      uint64_t count = value.size();
      transfer(count);
      sound_ =
          sound_ && (!reading_ || count <= rest_.size() / (kPlain ? sizeof(Item) : sizeof count));
      if constexpr (kPlain) {
        value.resize(sound_ ? count : 0);
        transfer_bytes(value.data(), value.size() * sizeof(Item));
      } else {
        for (uint64_t i = 0; sound_ && i < count; ++i)
          transfer(reading_ ? value.emplace_back() : value[i]);
      }
    }
  }

  // Only which type it is.
  template <class... Types>
  void transfer(std::variant<Types...>& value) {
    uint64_t type = value.index();
    transfer(type);
    sound_ = sound_ && type < sizeof...(Types);
    if (reading_ && sound_) value = std::array{std::variant<Types...>(Types())...}[type];
  }

  void transfer(EntryIndex::Frame& frame) {
    SourceImage& image = frame.image;
    (*this)(image.name, image.frame, image.pixels.values, image.pixels.normalization,
            image.pixels.largest, image.mask.shape, image.mask.codes, image.mask.ids,
            image.classes.file, image.classes.by_code, image.places, image.voxel_size,
            image.warnings, image.hash, frame.chunks);
    image.foreground.list_fields(*this);
  }

  bool reading_ = false;
  bool sound_ = true;
  std::string_view rest_;
  std::string written_;
};

uint64_t checksum_of(std::string_view bytes) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), kCacheVersion);
}

}  // namespace

std::string encode_index(EntryIndex& index) {
  Archive archive;
  archive(index.source, index.stamp, index.frames);
  Trailer trailer{archive.written().size(), checksum_of(archive.written())};
  archive(trailer);
  return std::move(archive.written());
}

std::optional<EntryIndex> decode_index(std::string_view bytes) {
  EntryIndex index;
  Archive archive(bytes);
  archive(index.source, index.stamp, index.frames);
  return archive.is_whole() ? std::optional(std::move(index)) : std::nullopt;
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
  return in && checksum_of(bytes) == trailer.checksum ? decode_index(bytes) : std::nullopt;
}

}  // namespace starfeed
