#include "kernels/opencl/tile_cache.h"

#include <cstring>
#include <numeric>

namespace starfeed::opencl {
namespace {

constexpr size_t kFirstPages = 64;

template <class Visit>
void for_each_tile(std::span<const Footprint> footprints, const Visit& visit) {
  for (const Footprint& footprint : footprints) {
    for_each_pixel(footprint.tiles, [&](const Vec3& tile) {
      visit(footprint, std::pair(footprint.source.key, tile));
    });
  }
}

// Fills `pixel_bytes` pages. What lies beyond the image is never read.
void copy_tile(const Footprint& footprint, const Vec3& tile, const void* array, size_t pixel_bytes,
               std::byte* to) {
  Vec3 shape{};
  Vec3 origin{};
  for (int axis = 0; axis < 3; ++axis) {
    shape[axis] = 1 << footprint.tile_bits[axis];
    origin[axis] = tile[axis] * shape[axis];
  }
  const Vec3& whole = footprint.source.shape;
  const Vec3 inside = Box::at(origin, shape).intersect({{}, whole}).shape();
  for (int z = 0; z < inside[kZ]; ++z) {
    for (int y = 0; y < inside[kY]; ++y) {
      const int64_t from = flat_index(whole, origin[kZ] + z, origin[kY] + y, origin[kX]);
      std::memcpy(to + flat_index(shape, z, y, 0) * pixel_bytes,
                  static_cast<const std::byte*>(array) + from * pixel_bytes,
                  inside[kX] * pixel_bytes);
    }
  }
}

constexpr auto kValueBytes = [](const auto* values) { return static_cast<int>(sizeof *values); };
constexpr auto kAddress = [](const auto* values) { return static_cast<const void*>(values); };

}  // namespace

Footprint::Footprint(const SamplePlan& plan, const Vec3& patch)
    : source(plan.source),
      tile_bits(source.shape[kZ] == 1 ? Vec3{0, 7, 7} : Vec3{4, 5, 5}),
      pixels(plan.geometry.footprint(patch, source.shape)),
      pixel_pages(std::visit(kValueBytes, source.pixels) * source.channels()),
      label_bytes(std::visit(kValueBytes, source.labels)) {
  if (plan.scene) {
    most_pages = 0;
    tiles = {{}, {}};
    return;
  }
  most_pages = tile_pages();
  for (int axis = 0; axis < 3; ++axis) {
    const int side = 1 << tile_bits[axis];
    tiles.lo[axis] = pixels.lo[axis] / side;
    tiles.hi[axis] = ceil_div(pixels.hi[axis], side);
    const int extent = static_cast<int>(
        std::min<double>(2 * plan.geometry.reach(patch, axis), source.shape[axis]));
    most_pages *= std::clamp(ceil_div(extent, side) + 1, tiles.hi[axis] - tiles.lo[axis],
                             ceil_div(source.shape[axis], side));
  }
}

ResidentPages TileCache::make_resident(std::span<const Footprint> footprints, std::byte* staging) {
  if (touch_resident(footprints) > free_.size() && capacity_ < most_pages_) {
    size_t all = 0;
    for (const Footprint& footprint : footprints) all += footprint.pages();
    grow(std::min(std::max({2 * capacity_, all, kFirstPages}), most_pages_));
  }

  std::vector<int> fresh;
  std::vector<int> pages;
  for_each_tile(footprints, [&](const Footprint& footprint, const Key& key) {
    const auto found = tiles_.find(key);
    const bool resident = found != tiles_.end();
    const Tile& tile = resident ? *found->second : admit(key, footprint.tile_pages());
    pages.insert(pages.end(), tile.pages.begin(), tile.pages.end());
    if (resident) return;
    std::byte* to = staging + fresh.size() * kPageBytes;
    copy_tile(footprint, key.second, std::visit(kAddress, footprint.source.pixels),
              footprint.pixel_pages, to);
    copy_tile(footprint, key.second, std::visit(kAddress, footprint.source.labels),
              footprint.label_bytes, to + footprint.pixel_pages * kPageBytes);
    fresh.insert(fresh.end(), tile.pages.begin(), tile.pages.end());
  });
  return {std::move(pages), std::move(fresh)};
}

// Comes first, so that no tile of this launch is evicted for another. Returns the missing pages.
size_t TileCache::touch_resident(std::span<const Footprint> footprints) {
  size_t missing = 0;
  for_each_tile(footprints, [&](const Footprint& footprint, const Key& key) {
    if (const auto found = tiles_.find(key); found != tiles_.end()) {
      by_use_.splice(by_use_.begin(), by_use_, found->second);
    } else {
      missing += footprint.tile_pages();
    }
  });
  return missing;
}

// Starts afresh: copying would need both buffers at once, beyond the limit.
void TileCache::grow(size_t pages) {
  queue_.finish();
  memory_ = cl::Buffer();
  memory_ = cl::Buffer(queue_.getInfo<CL_QUEUE_CONTEXT>(), CL_MEM_READ_WRITE, pages * kPageBytes);
  capacity_ = pages;
  tiles_.clear();
  by_use_.clear();
  free_.resize(pages);
  std::iota(free_.rbegin(), free_.rend(), 0);
}

const TileCache::Tile& TileCache::admit(const Key& key, int pages) {
  while (std::ssize(free_) < pages) {
    const Tile& oldest = by_use_.back();
    free_.insert(free_.end(), oldest.pages.rbegin(), oldest.pages.rend());
    tiles_.erase(oldest.key);
    by_use_.pop_back();
  }
  by_use_.push_front({key, {free_.rbegin(), free_.rbegin() + pages}});
  free_.resize(free_.size() - pages);
  tiles_[key] = by_use_.begin();
  return by_use_.front();
}

}  // namespace starfeed::opencl
