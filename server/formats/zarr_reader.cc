#include <absl/strings/str_join.h>
#include <blosc.h>
#include <isa-l/crc.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/zarr_metadata.h"
#include "server/storage/input_file.h"
#include "server/storage/objects.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Bytes = Buffer<uint8_t>;

constexpr double kMaxChunkBytes = 0x1p31 - 0x1p24;  // Blosc's limit, less any codec's overhead.

double product(const Index& sizes) {
  double count = 1;
  for (const int64_t size : sizes) count *= static_cast<double>(size);
  return count;
}

// Returns false if the data is damaged, or larger than `room`.
bool undo(ZarrCodec codec, Bytes& data, size_t room) {
  if (codec == ZarrCodec::kChecksum) {
    uint32_t stored = 0;
    if (data.size() < sizeof stored) return false;
    std::memcpy(&stored, &data[data.size() - sizeof stored], sizeof stored);
    data.resize(data.size() - sizeof stored);
    return ~crc32_iscsi(data.data(), static_cast<int>(data.size()), ~0U) == stored;
  }
  Bytes out(room);
  size_t size = room + 1;
  if (codec == ZarrCodec::kZstd) {
    size = ZSTD_decompress(out.data(), room, data.data(), data.size());  // Errors are huge sizes.
  } else if (codec == ZarrCodec::kBlosc) {
    if (size_t claimed = 0; blosc_cbuffer_validate(data.data(), data.size(), &claimed) == 0) {
      size = blosc_decompress_ctx(data.data(), out.data(), room, 1);
    }
  } else {
    z_stream stream{};
    stream.next_in = data.data();
    stream.avail_in = static_cast<uInt>(data.size());
    stream.next_out = out.data();
    stream.avail_out = static_cast<uInt>(room);
    constexpr int kGzipOrZlib = MAX_WBITS + 32;
    if (inflateInit2(&stream, kGzipOrZlib) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END)
      size = stream.total_out;
    inflateEnd(&stream);
  }
  if (size > room) return false;
  out.resize(size);
  data = std::move(out);
  return true;
}

// The chunks that a part of an array meets. Thread-safe.
class ChunkGrid {
 public:
  ChunkGrid(const ZarrArray& zarr, Index corner, Index shape)
      : zarr_(zarr), corner_(std::move(corner)), shape_(std::move(shape)) {
    for (size_t i = 0; i < shape_.size(); ++i) {
      if (zarr.file_shape[i] % zarr.chunk_shape[i] != 0)
        refuse_damaged(zarr.folder, "its chunks do not divide its shards");
      files_.push_back(ceil_div(corner_[i] + shape_[i], zarr.file_shape[i]) -
                       corner_[i] / zarr.file_shape[i]);
      chunks_per_file_.push_back(zarr.file_shape[i] / zarr.chunk_shape[i]);
    }
    const double bytes = product(zarr.chunk_shape) * static_cast<double>(zarr.type.bytes);
    if (bytes > kMaxChunkBytes || product(chunks_per_file_) > 0x1p24 || product(files_) > 0x1p24) {
      throw DataError(
          "{} has chunks of over 2 GB, or over 16 million of them: save it again with chunks of a "
          "few MB.",
          zarr.folder.string());
    }
    chunk_bytes_ = static_cast<size_t>(bytes);
    room_ = chunk_bytes_ + chunk_bytes_ / 256 + 1024;
  }

  // The functions below take a file's number among these, in C order.
  int64_t file_count() const { return static_cast<int64_t>(product(files_)); }

  std::vector<Window> stored_in(int64_t number) const {
    File file = open(number, false);
    std::vector<Window> windows;
    for (const Chunk& chunk : file.chunks) {
      if (!chunk.is_stored()) continue;
      Window& window = windows.emplace_back();
      for (size_t i = 0; i < shape_.size(); ++i)
        window.push_back({i, static_cast<int>(chunk.corner[i]), static_cast<int>(chunk.shape[i])});
    }
    return windows;
  }

  // How many files may be read at once, as each takes a chunk's memory.
  int64_t files_at_once() const {
    return std::max<int64_t>((1 << 30) / static_cast<int64_t>(room_), 2);
  }

  // `array` is the part.
  void read(int64_t number, RawArray& array) const {
    File file = open(number, true);
    if (file.shard) {
      std::vector<ByteRange> ranges(file.chunks.size());
      std::ranges::transform(file.chunks, ranges.begin(), &Chunk::range);
      file.shard->fetch(ranges);
    }
    const Index strides = strides_of(zarr_.chunk_shape, zarr_.order);
    for (const Chunk& chunk : file.chunks) {
      Bytes data =
          chunk.is_stored() ? decode(file, chunk) : Bytes(zarr_.fill.begin(), zarr_.fill.end());
      copy_block(chunk.is_stored() ? Strided{&data[chunk.skipped * zarr_.type.bytes], strides}
                                   : Strided{data.data(), Index(shape_.size(), 0)},
                 part_of(array, chunk.corner), chunk.shape, zarr_.type.bytes);
    }
  }

  // A web server that has lost its disk calls everything missing. So the array itself must still be
  // there, and after that the same files must be missing.
  void confirm_missing_files() const {
    const MutexLock lock(mutex_);
    if (missing_.empty()) return;
    confirm_object(zarr_.metadata, true);
    ask_ahead(std::vector(missing_.begin(), missing_.end()),
              [](const fs::path& file) { confirm_object(file, false); });
  }

 private:
  static constexpr ByteRange kAbsent{~uint64_t{0}, ~uint64_t{0}};

  struct Chunk {
    ByteRange range;
    Index corner;  // These two are of what it has of the part.
    Index shape;
    int64_t skipped = 0;  // Its values before that corner.

    bool is_stored() const {
      return range.offset != kAbsent.offset || range.bytes != kAbsent.bytes;
    }
  };

  struct File {
    fs::path path;
    std::optional<InputFile> shard{};
    std::optional<std::string> bytes{};  // Of a file that is one chunk.
    std::vector<Chunk> chunks{};
  };

  static Bytes read_range(File& file, const ByteRange& range) {
    if (file.bytes) return {file.bytes->begin(), file.bytes->end()};
    const uint64_t size = file.shard ? file.shard->size() : 0;
    Bytes data(std::min(range.bytes, size - std::min(range.offset, size)));
    if (!file.shard || file.shard->read(range.offset, data.data(), data.size()) != range.bytes)
      refuse_damaged(file.path, "data is missing");
    return data;
  }

  // Writers leave out what holds only the fill value.
  std::vector<ByteRange> read_index(File& file, bool needs_bytes) const {
    std::vector<ByteRange> ranges(static_cast<size_t>(product(chunks_per_file_)), kAbsent);
    if (needs_bytes && !zarr_.is_sharded) {
      file.bytes = read_if_present(file.path, 2 * room_);
      if (file.bytes) return {{0, file.bytes->size()}};
    } else if (is_present(file.path)) {
      if (!zarr_.is_sharded) return {{0, 0}};
      const uint64_t size = file.shard.emplace(file.path).size();
      const size_t bytes = ranges.size() * sizeof(ByteRange) + (zarr_.index_has_checksum ? 4 : 0);
      Bytes index = read_range(file, {zarr_.index_is_first ? 0 : size - bytes, bytes});
      if (zarr_.index_has_checksum && !undo(ZarrCodec::kChecksum, index, 0))
        refuse_damaged(file.path, "its checksum is wrong");
      std::memcpy(ranges.data(), index.data(), index.size());
      return ranges;
    }
    if (is_remote(file.path) && !is_on_s3(file.path)) {
      const MutexLock lock(mutex_);
      missing_.insert(file.path);
    }
    return ranges;
  }

  File open(int64_t number, bool needs_bytes) const {
    const size_t axes = shape_.size();
    Index place(axes);
    for (size_t i = axes; i-- > 0; number /= files_[i])
      place[i] = corner_[i] / zarr_.file_shape[i] + number % files_[i];
    File file{zarr_.folder /
              (zarr_.key_prefix + absl::StrJoin(place, std::string(1, zarr_.key_separator)))};
    const Index strides = strides_of(zarr_.chunk_shape, zarr_.order);
    Index within(axes, 0);
    for (const ByteRange& range : read_index(file, needs_bytes)) {
      Chunk chunk{range, Index(axes), Index(axes)};
      for (size_t i = 0; i < axes; ++i) {
        const int64_t start =
            place[i] * zarr_.file_shape[i] + within[i] * zarr_.chunk_shape[i] - corner_[i];
        chunk.corner[i] = std::max<int64_t>(start, 0);
        chunk.shape[i] = std::min(start + zarr_.chunk_shape[i], shape_[i]) - chunk.corner[i];
        chunk.skipped += (chunk.corner[i] - start) * strides[i];
      }
      advance(within, chunks_per_file_);
      if (std::ranges::min(chunk.shape) > 0) file.chunks.push_back(std::move(chunk));
    }
    return file;
  }

  Bytes decode(File& file, const Chunk& chunk) const {
    if (chunk.range.bytes > 2 * room_) refuse_damaged(file.path, "a chunk is too long");
    Bytes data = read_range(file, chunk.range);
    const bool intact = std::all_of(zarr_.codecs.rbegin(), zarr_.codecs.rend(),
                                    [&](ZarrCodec codec) { return undo(codec, data, room_); });
    if (!intact || data.size() != chunk_bytes_)
      refuse_damaged(file.path, "a chunk cannot be decoded");
    return data;
  }

  const ZarrArray& zarr_;
  Index corner_;
  Index shape_;
  Index files_;
  Index chunks_per_file_;
  size_t chunk_bytes_ = 0;
  size_t room_ = 0;  // For a chunk at any stage of its decoding.
  mutable Mutex mutex_;
  mutable std::set<fs::path> missing_ ABSL_GUARDED_BY(mutex_);  // On a web server.
};

}  // namespace

RawArray read_zarr(const fs::path& path, const ReadRequest& request) {
  const ZarrArray zarr = describe_zarr(path, request);
  RawArray array{.axes = zarr.axes,
                 .values = zarr.type.values(),
                 .voxel_size = zarr.voxel_size,
                 .tile = zarr.chunk_shape};
  const Index corner = narrow_to(request.window, array);
  if (allocate_values(path, request, array, std::nullopt)) {
    const ChunkGrid grid(zarr, corner, shape_of(array));
    for (int64_t first = 0; first < grid.file_count(); first += grid.files_at_once()) {
      read_in_parallel(path, std::min(grid.files_at_once(), grid.file_count() - first),
                       [&](int64_t i) { grid.read(first + i, array); });
    }
    grid.confirm_missing_files();
  }
  zarr.type.finish(array);
  return array;
}

StoredChunks find_stored_chunks(const fs::path& path, const ReadRequest& request) {
  const ZarrArray zarr = describe_zarr(path, request);
  RawArray array{zarr.axes, zarr.type.values()};
  const ChunkGrid grid(zarr, Index(zarr.axes.size()), shape_of(array));
  learn_files_below(zarr.folder);
  std::vector<std::vector<Window>> by_file(grid.file_count());
  read_in_parallel(path, grid.file_count(), [&](int64_t i) { by_file[i] = grid.stored_in(i); });
  grid.confirm_missing_files();

  std::visit([](auto& values) { values.resize(1); }, array.values);
  std::copy_n(zarr.fill.begin(), zarr.type.bytes, array.bytes().begin());
  zarr.type.finish(array);
  StoredChunks stored{{}, std::visit([](auto& fill) { return 1.0 * fill[0]; }, array.values)};
  for (std::vector<Window>& windows : by_file)
    std::ranges::move(windows, std::back_inserter(stored.chunks));
  return stored;
}

}  // namespace starfeed
