#include "server/cache/chunks.h"

#include <fcntl.h>
#include <xxhash.h>

#include <cstring>

#include "kernels/base/cancellation.h"
#include "server/common/file_descriptor.h"
#include "server/common/load_threads.h"

namespace starfeed {
namespace {

// Calls visit(number, its box) for each chunk that meets `box`.
template <class Visit>
void for_each_chunk(const Vec3& shape, const Box& box, const Visit& visit) {
  const Vec3 side = chunk_shape(shape);
  const Vec3 counts = ceil_div(shape, side);
  const Vec3 end = ceil_div(box.hi, side);
  for (int z = box.lo[kZ] / side[kZ]; z < end[kZ]; ++z) {
    for (int y = box.lo[kY] / side[kY]; y < end[kY]; ++y) {
      for (int x = box.lo[kX] / side[kX]; x < end[kX]; ++x) {
        visit(flat_index(counts, z, y, x),
              Box::at({z * side[kZ], y * side[kY], x * side[kX]}, side).intersect({{}, shape}));
      }
    }
  }
}

// Copies what two arrays have in common. Each box says what its array holds of the image.
void copy_common(const void* from, const Box& from_box, void* to, const Box& to_box,
                 size_t pixel_bytes) {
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

constexpr auto kAddress = [](const auto& values) {
  return static_cast<const void*>(values.data());
};

}  // namespace

std::vector<Chunk> write_chunks(const SourceImage& image,
                                const std::function<uint64_t(std::string_view)>& append) {
  const Box whole{{}, image.mask.shape};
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
        const size_t pixels = volume(boxes[i].shape());
        const size_t bytes = pixels * (image.pixel_bytes() + image.code_bytes());
        copy_common(std::visit(kAddress, image.pixels.values), whole, &next[at], boxes[i],
                    image.pixel_bytes());
        copy_common(std::visit(kAddress, image.mask.codes), whole,
                    &next[at + pixels * image.pixel_bytes()], boxes[i], image.code_bytes());
        chunks[first + i] = {at, XXH3_64bits(&next[at], bytes)};
        at += bytes;
      }
    });
    std::swap(ready, next);
    boxes.clear();
    boxed_bytes = 0;
  };
  for_each_chunk(whole.hi, whole, [&](int64_t /*number*/, const Box& box) {
    boxes.push_back(box);
    boxed_bytes += volume(box.shape()) * (image.pixel_bytes() + image.code_bytes());
    if (boxed_bytes >= 2 * LoadThreads::kValuesPerTask) advance();
  });
  advance();
  advance();
  return chunks;
}

// It is read, not mapped: a mapped file that shrinks would kill the process. It is opened each
// time, because there may be more entries than a process can keep open.
bool read_chunks(const std::filesystem::path& file, const SourceImage& image,
                 std::span<const Chunk> chunks, const Box& box, std::byte* pixels,
                 std::byte* codes) {
  const FileDescriptor entry(open(file.c_str(), O_RDONLY | O_CLOEXEC));
  Buffer<std::byte> bytes;
  bool intact = entry.valid();
  for_each_chunk(image.mask.shape, box, [&](int64_t number, const Box& held) {
    throw_if_cancelled();
    const size_t count = volume(held.shape());
    bytes.resize(count * (image.pixel_bytes() + image.code_bytes()));
    intact = intact &&
             pread(entry.get(), bytes.data(), bytes.size(),
                   static_cast<off_t>(chunks[number].offset)) == std::ssize(bytes) &&
             XXH3_64bits(bytes.data(), bytes.size()) == chunks[number].checksum;
    if (!intact) return;
    copy_common(bytes.data(), held, pixels, box, image.pixel_bytes());
    copy_common(&bytes[count * image.pixel_bytes()], held, codes, box, image.code_bytes());
  });
  return intact;
}

}  // namespace starfeed
