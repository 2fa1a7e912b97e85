// The source data that is resident on the device.
//
// Sources are cut into tiles, kept at their stored width in pages of one buffer. So one launch can
// read from many images, nothing fragments, and an image may be larger than the device's memory.
// When the buffer is as large as it may get, the least recently used tile goes first.
#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "kernels/opencl/cl.h"
#include "kernels/opencl/kernel_params.h"
#include "kernels/plan/sample_plan.h"

namespace starfeed::opencl {

inline constexpr size_t kPageBytes = size_t{1} << kTileBits;

// The tiles that one sample's window touches.
struct Footprint {
  Footprint(const SamplePlan& plan, const Vec3& patch);

  int tile_pages() const { return pixel_pages + label_bytes; }
  size_t pages() const { return volume(tiles.shape()) * tile_pages(); }

  // The most that this window, warped as it is, could touch anywhere in the image. Buffers are
  // sized by it, so that whether a patch fits does not depend on where it happens to lie.
  size_t most_pages;
  SourceView source;
  Vec3 tile_bits;
  Box pixels;
  Box tiles;
  int pixel_pages;  // Also the bytes of one pixel.
  int label_bytes;
};

struct ResidentPages {
  std::vector<int> pages;  // Of each footprint in turn, as [tile][page].
  std::vector<int> fresh;  // The pages that have yet to be filled.
};

// Not thread-safe. Uploads and the kernels that read them must share one in-order queue: a tile may
// then be replaced as soon as its last reader is enqueued.
class TileCache {
 public:
  TileCache(cl::CommandQueue queue, size_t most_bytes)
      : queue_(std::move(queue)), most_pages_(most_bytes / kPageBytes) {}

  const cl::Buffer& memory() const { return memory_; }

  // Finds pages for the tiles that are missing, and copies them to `staging` for upload.
  // Precondition: all of the footprints fit at once.
  ResidentPages make_resident(std::span<const Footprint> footprints, std::byte* staging);

 private:
  using Key = std::pair<uint64_t, Vec3>;
  struct Tile {
    Key key;
    std::vector<int> pages;
  };

  size_t touch_resident(std::span<const Footprint> footprints);
  void grow(size_t pages);
  const Tile& admit(const Key& key, int pages);

  cl::CommandQueue queue_;
  size_t most_pages_;
  size_t capacity_ = 0;
  cl::Buffer memory_;
  std::vector<int> free_;
  std::list<Tile> by_use_;  // The most recent first.
  std::map<Key, std::list<Tile>::iterator> tiles_;
};

}  // namespace starfeed::opencl
