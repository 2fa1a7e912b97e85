#include "server/cache/remote_pixels.h"

#include <chrono>

#include "server/cache/chunks.h"
#include "server/common/tile_walk.h"
#include "server/loading/large_pair.h"
#include "server/storage/disk_cache.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

std::atomic<std::chrono::steady_clock::time_point> last_fetch;

// Whole chunks of the file, so that none is decoded twice.
Vec3 block_shape_for(const LargePair& pair) {
  constexpr int64_t kLeastPixels = 1 << 18;
  Vec3 frame = pair.image_map.shape();
  Vec3 block = pair.image_map.tile_shape().value_or(frame);
  if (pair.dimensions == 2) frame[kZ] = block[kZ] = 1;
  for (int axis = kX; volume(block) < std::min(kLeastPixels, volume(frame)); axis = (axis + 2) % 3)
    block[axis] = std::min(2 * block[axis], frame[axis]);
  return block;
}

// A block's entry has its chunks, and then their list.
class RemotePixels final : public ImageStore {
 public:
  RemotePixels(FilePair files, int dimensions, std::shared_ptr<ImageStore> codes,
               std::string identity)
      : files_(std::move(files)),
        pair_(files_, dimensions),
        block_shape_(block_shape_for(pair_)),
        codes_(std::move(codes)),
        identity_(std::move(identity)) {}

  void read(const SourceImage& image, const Box& box, std::byte* pixels,
            std::byte* codes) override {
    codes_->read(image, box, nullptr, codes);
    if (pixels == nullptr) return;
    const Box wanted = box.moved(image.origin);
    const auto copy = [&](const Box& block, const FileDescriptor& entry) {
      const ChunkedArrays arrays{block, image.pixel_bytes(), 0};
      std::vector<Chunk> chunks(volume(ceil_div(block.shape(), chunk_shape(block.shape()))));
      const auto bytes = static_cast<ssize_t>(chunks.size() * sizeof(Chunk));
      const auto start = static_cast<off_t>(volume(block.shape()) * image.pixel_bytes());
      return pread(entry.get(), chunks.data(), bytes, start) == bytes &&
             read_chunks(entry, arrays, chunks, wanted, pixels, nullptr);
    };
    std::vector<Box> missing = blocks_in(wanted);
    std::erase_if(missing, [&](const Box& block) {
      return copy(block, open_cached(key_of(image.frame, block)));
    });
    if (missing.empty()) return;
    read_in_parallel(files_.image, std::ssize(missing), [&](int64_t i) {
      const std::string key = key_of(image.frame, missing[i]);
      const FetchLock lock(key);
      if (!copy(missing[i], open_cached(key)) && !copy(missing[i], fetch(image.frame, missing[i])))
        refuse_disk_cache(EIO);
    });
  }

  void fetch_ahead(const SourceImage& image, const Box& box) override {
    for (const Box& block : blocks_in(box.moved(image.origin))) {
      if (open_cached(key_of(image.frame, block)).valid()) continue;
      fetch_in_background([this, alive = image.store, frame = image.frame, block] {
        const std::string key = key_of(frame, block);
        const FetchLock lock(key);
        if (!open_cached(key).valid()) fetch(frame, block);
      });
    }
  }

 private:
  std::vector<Box> blocks_in(const Box& box) const {
    std::vector<Box> blocks;
    for_each_tile(block_shape_, box, [&](const Vec3& /*place*/, const Box& block) {
      blocks.push_back(block.intersect({{}, pair_.image_map.shape()}));
    });
    return blocks;
  }

  std::string key_of(int64_t frame, const Box& block) const {
    return fmt::format("pixels {} {} {}", identity_, frame, format_shape(block.lo));
  }

  FileDescriptor fetch(int64_t frame, const Box& block) const {
    last_fetch = std::chrono::steady_clock::now();
    const Pixels pixels = pair_.read_pixels(frame, block);
    CacheDraft draft(key_of(frame, block));
    const std::vector<Chunk> chunks =
        write_chunks({block, pixels.bytes_per_pixel(), 0}, pixels.data(), nullptr,
                     [&](std::string_view bytes) { return draft.append(bytes); });
    draft.append({reinterpret_cast<const char*>(chunks.data()), chunks.size() * sizeof(Chunk)});
    return draft.publish();
  }

  const FilePair files_;
  const LargePair pair_;
  const Vec3 block_shape_;
  const std::shared_ptr<ImageStore> codes_;
  const std::string identity_;
};

}  // namespace

std::shared_ptr<ImageStore> remote_pixels(const FilePair& files, int dimensions,
                                          std::shared_ptr<ImageStore> codes, std::string identity) {
  return std::make_shared<RemotePixels>(files, dimensions, std::move(codes), std::move(identity));
}

bool has_fetched_lately() {
  return std::chrono::steady_clock::now() - last_fetch.load() < std::chrono::seconds(5);
}

}  // namespace starfeed
