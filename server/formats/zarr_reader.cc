#include <blosc.h>
#include <isa-l/crc.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "server/common/errors.h"
#include "server/common/load_threads.h"
#include "server/formats/readers.h"
#include "server/formats/zarr_metadata.h"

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

class ChunkReader {
 public:
  // `array` is the part that starts at `corner`.
  ChunkReader(const ZarrArray& zarr, const Index& corner, RawArray& array)
      : zarr_(zarr), array_(array), corner_(corner), shape_(shape_of(array)) {
    for (size_t i = 0; i < shape_.size(); ++i) {
      if (zarr.file_shape[i] % zarr.chunk_shape[i] != 0)
        refuse_damaged(zarr.folder, "its chunks do not divide its shards");
      files_.push_back(ceil_div(corner[i] + shape_[i], zarr.file_shape[i]) -
                       corner[i] / zarr.file_shape[i]);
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
  }

  int64_t file_count() const { return static_cast<int64_t>(product(files_)); }

  // `number` counts the files that the part meets, in C order.
  void read_file(int64_t number) {
    Index file(shape_.size());
    for (size_t i = file.size(); i-- > 0; number /= files_[i])
      file[i] = corner_[i] / zarr_.file_shape[i] + number % files_[i];
    read_chunks(file);
  }

 private:
  struct Extent {
    uint64_t offset;
    uint64_t bytes;
  };
  static constexpr Extent kAbsent{~uint64_t{0}, ~uint64_t{0}};

  Bytes read_extent(const Extent& extent) {
    if (extent.offset > size_ || extent.bytes > size_ - extent.offset)
      refuse_damaged(path_, "data is missing");
    Bytes data(extent.bytes);
    in_.seekg(static_cast<std::streamoff>(extent.offset));
    if (!in_.read(reinterpret_cast<char*>(data.data()), std::ssize(data)))
      refuse_damaged(path_, "data is missing");
    return data;
  }

  // Writers leave out what holds only the fill value.
  std::vector<Extent> open(const Index& file) {
    std::string key = zarr_.key_prefix;
    for (const int64_t number : file) key += std::to_string(number) + zarr_.key_separator;
    key.pop_back();
    path_ = zarr_.folder / key;
    std::vector<Extent> extents(static_cast<size_t>(product(chunks_per_file_)), kAbsent);
    std::error_code error;
    size_ = fs::file_size(path_, error);
    if (error == std::errc::no_such_file_or_directory && !fs::is_symlink(path_, error))
      return extents;
    size_ = fs::file_size(path_, error);
    if (!error) in_ = std::ifstream(path_, std::ios::binary);
    if (error || !in_) {
      throw DataError("{} cannot be read ({}): restore it, or check its permissions.",
                      path_.string(), error ? error.message() : system_message(errno));
    }
    if (!zarr_.is_sharded) return {{0, size_}};
    const size_t bytes = extents.size() * sizeof(Extent) + (zarr_.index_has_checksum ? 4 : 0);
    Bytes index = read_extent({zarr_.index_is_first ? 0 : size_ - bytes, bytes});
    if (zarr_.index_has_checksum && !undo(ZarrCodec::kChecksum, index, 0))
      refuse_damaged(path_, "its checksum is wrong");
    std::memcpy(extents.data(), index.data(), index.size());
    return extents;
  }

  Bytes decode(const Extent& extent) {
    const size_t room = chunk_bytes_ + chunk_bytes_ / 256 + 1024;
    if (extent.bytes > 2 * room) refuse_damaged(path_, "a chunk is too long");
    Bytes data = read_extent(extent);
    const bool intact = std::all_of(zarr_.codecs.rbegin(), zarr_.codecs.rend(),
                                    [&](ZarrCodec codec) { return undo(codec, data, room); });
    if (!intact || data.size() != chunk_bytes_) refuse_damaged(path_, "a chunk cannot be decoded");
    return data;
  }

  void read_chunks(const Index& file) {
    const size_t axes = shape_.size();
    Index chunk(axes, 0);
    Index corner(axes);
    Index inside(axes);
    const Index strides = strides_of(zarr_.chunk_shape, zarr_.order);
    for (const Extent& extent : open(file)) {
      int64_t skipped = 0;
      for (size_t i = 0; i < axes; ++i) {
        const int64_t start =
            file[i] * zarr_.file_shape[i] + chunk[i] * zarr_.chunk_shape[i] - corner_[i];
        corner[i] = std::max<int64_t>(start, 0);
        inside[i] = std::min(start + zarr_.chunk_shape[i], shape_[i]) - corner[i];
        skipped += (corner[i] - start) * strides[i];
      }
      advance(chunk, chunks_per_file_);
      if (std::ranges::min(inside) <= 0) continue;
      const bool absent = extent.offset == kAbsent.offset && extent.bytes == kAbsent.bytes;
      Bytes data = absent ? Bytes(zarr_.fill.begin(), zarr_.fill.end()) : decode(extent);
      copy_block(absent ? Strided{data.data(), Index(axes, 0)}
                        : Strided{&data[skipped * zarr_.type.bytes], strides},
                 part_of(array_, corner), inside, zarr_.type.bytes);
    }
  }

  const ZarrArray& zarr_;
  RawArray& array_;
  const Index& corner_;
  Index shape_;
  Index files_;
  Index chunks_per_file_;
  size_t chunk_bytes_ = 0;
  fs::path path_;  // Of the open file.
  std::ifstream in_;
  uint64_t size_ = 0;
};

}  // namespace

RawArray read_zarr(const fs::path& path, const ReadRequest& request) {
  const ZarrArray zarr = describe_zarr(path, request);
  RawArray array{zarr.axes, zarr.type.values()};
  array.voxel_size = zarr.voxel_size;
  const Index corner = request.window ? narrow_to(*request.window, array) : Index(zarr.axes.size());
  if (allocate_values(path, request, array, std::nullopt)) {
    const int64_t files = ChunkReader(zarr, corner, array).file_count();
    LoadThreads::share(files, 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ChunkReader(zarr, corner, array).read_file(i);
    });
  }
  zarr.type.finish(array);
  return array;
}

}  // namespace starfeed
