#include "server/cache/chunks.h"

#include <xxhash.h>

#include <cstring>

#include "kernels/base/cancellation.h"
#include "server/common/load_threads.h"
#include "server/common/tile_walk.h"

namespace starfeed {
namespace {

// Calls visit(number, its box) for each chunk that meets `box`.
template <class Visit>
void for_each_chunk(const Box& all, const Box& box, const Visit& visit) {
  const Vec3 side = chunk_shape(all.shape());
  for_each_tile(side, box.intersect(all).relative_to(all.lo), [&](const Vec3& at, const Box& tile) {
    visit(flat_index(ceil_div(all.shape(), side), at[kZ], at[kY], at[kX]),
          Box::at(tile.lo, side).moved(all.lo).intersect(all));
  });
}

// Copies what two arrays have in common. Each box says what its array holds of the image.
void copy_common(const void* from, const Box& from_box, void* to, const Box& to_box,
                 size_t pixel_bytes) {
  if (to == nullptr || pixel_bytes == 0) return;
  const Box common = from_box.intersect(to_box);
  const auto offset = [&](const Box& box, int z, int y) {
    return flat_index(box.shape(), z - box.lo[kZ], y - box.lo[kY], common.lo[kX] - box.lo[kX]) *
           pixel_bytes;
  };
  for (int z = common.lo[kZ]; z < common.hi[kZ]; ++z) {
    for (int y = common.lo[kY]; y < common.hi[kY]; ++y) {
      std::memcpy(static_cast<char*>(to) + offset(to_box, z, y),
                  static_cast<const char*>(from) + offset(from_box, z, y),
                  common.shape()[kX] * pixel_bytes);
    }
  }
}

}  // namespace

std::vector<Chunk> write_chunks(const ChunkedArrays& arrays, const void* pixels, const void* codes,
                                const std::function<uint64_t(std::string_view)>& append) {
  const size_t both = arrays.pixel_bytes + arrays.code_bytes;
  std::vector<Chunk> chunks;
  // While one batch of chunks is written, the next is put together.
  std::vector<Box> boxes;
  size_t boxed_bytes = 0;
  std::string ready;
  std::string next;
  size_t written = 0;
  const auto advance = [&] {
    const size_t first = chunks.size();
    chunks.resize(first + boxes.size());
    next.resize(boxed_bytes);
    const auto write = [&] {
      for (const uint64_t start = append(ready); written < first;)
        chunks[written++].offset += start;
    };
    LoadThreads::side_by_side(write, [&] {
      for (size_t i = 0, at = 0; i < boxes.size(); ++i) {
        const size_t count = volume(boxes[i].shape());
        const size_t bytes = count * both;
        copy_common(pixels, arrays.box, &next[at], boxes[i], arrays.pixel_bytes);
        copy_common(codes, arrays.box, &next[at + count * arrays.pixel_bytes], boxes[i],
                    arrays.code_bytes);
        chunks[first + i] = {at, XXH3_64bits(&next[at], bytes)};
        at += bytes;
      }
    });
    std::swap(ready, next);
    boxes.clear();
    boxed_bytes = 0;
  };
  for_each_chunk(arrays.box, arrays.box, [&](int64_t /*number*/, const Box& box) {
    boxes.push_back(box);
    boxed_bytes += volume(box.shape()) * both;
    if (boxed_bytes >= 2 * LoadThreads::kValuesPerTask) advance();
  });
  advance();
  advance();
  return chunks;
}

// It is read, not mapped: a mapped file that shrinks would kill the process.
bool read_chunks(const FileDescriptor& entry, const ChunkedArrays& arrays,
                 std::span<const Chunk> chunks, const Box& box, std::byte* pixels,
                 std::byte* codes) {
  const size_t both = arrays.pixel_bytes + arrays.code_bytes;
  Buffer<std::byte> bytes;
  bool intact = entry.valid();
  for_each_chunk(arrays.box, box, [&](int64_t number, const Box& held) {
    throw_if_cancelled();
    const size_t count = volume(held.shape());
    bytes.resize(count * both);
    intact = intact &&
             pread(entry.get(), bytes.data(), bytes.size(),
                   static_cast<off_t>(chunks[number].offset)) == std::ssize(bytes) &&
             XXH3_64bits(bytes.data(), bytes.size()) == chunks[number].checksum;
    if (!intact) return;
    copy_common(bytes.data(), held, pixels, box, arrays.pixel_bytes);
    copy_common(bytes.data() + count * arrays.pixel_bytes, held, codes, box, arrays.code_bytes);
  });
  return intact;
}

}  // namespace starfeed
