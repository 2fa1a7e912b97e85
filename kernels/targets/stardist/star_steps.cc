#include "kernels/targets/stardist/star_steps.h"

#include <algorithm>
#include <cstring>
#include <optional>

#define HWY_TARGET_INCLUDE "kernels/targets/stardist/star_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "kernels/base/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace starfeed::stardist::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<uint8_t, 64>;
using ByteVec = hn::Vec<Bytes>;
constexpr int kLanes = hn::MaxLanes(Bytes());
// A block is marched together, so that its vectors share one offset and one branch per step.
constexpr int kMaxVectors = 4;
constexpr int kBlock = kLanes * kMaxVectors;
static_assert(kBlock <= ComponentMask::kGuard);
// Counts are turned from ray-major to pixel-major in groups of this many bytes per pixel.
constexpr int kGroup = 16;

using Row = uint8_t[kBlock];

struct March {
  const RayTable& table;
  const ComponentMask& mask;
  const int32_t* offsets;  // [ray][probe]
  int probes;
  Packed& out;
};

HWY_INLINE bool any_set(ByteVec bytes) {
  return !hn::AllTrue(Bytes(), hn::Eq(bytes, hn::Zero(Bytes())));
}

// Makes up to `probes` probes for the `marching` lanes of the block at `start`, and writes the
// counts' low bytes to counts[0] and, if kWide, the high ones to counts[1]. Returns whether any ray
// goes on.
template <bool kWide, int kVectors>
HWY_INLINE bool march_ray(const uint8_t* start, const Row& marching, const int32_t* offsets,
                          int probes, Row* counts) {
  const Bytes d;
  ByteVec inside[kVectors];
  ByteVec low[kVectors];
  ByteVec high[kVectors];
  for (ptrdiff_t v = 0; v < kVectors; ++v) {
    inside[v] = hn::Load(d, marching + v * kLanes);
    low[v] = high[v] = hn::Zero(d);
  }
  const auto probe = [&](int n) HWY_ATTR {
    const uint8_t* probed = start + offsets[n];
    for (ptrdiff_t v = 0; v < kVectors; ++v) {
      inside[v] = hn::And(inside[v], hn::LoadU(d, probed + v * kLanes));
      low[v] = hn::Sub(low[v], inside[v]);  // 0xFF is -1.
      if (kWide && n % 256 == 255) high[v] = hn::Sub(high[v], inside[v]);
    }
  };
  const auto any_inside = [&]() HWY_ATTR {
    ByteVec any = inside[0];
    for (ptrdiff_t v = 1; v < kVectors; ++v) any = hn::Or(any, inside[v]);
    return any_set(any);
  };
  // The test costs as much as a probe, so there is one for every two.
  int n = 0;
  for (; n + 1 < probes && any_inside(); n += 2) {
    probe(n);
    probe(n + 1);
  }
  if (n < probes && any_inside()) probe(n);
  for (ptrdiff_t v = 0; v < kVectors; ++v) {
    hn::Store(low[v], d, counts[0] + v * kLanes);
    if (kWide) hn::Store(high[v], d, counts[1] + v * kLanes);
  }
  return any_inside();
}

// The exact path for a ray from its first tie on. At a tie, each lane works out from its position
// which of the candidate pixels it probes. These plain loops vectorise.
template <bool kWide, int kCount>
class TiedRays {
 public:
  TiedRays(const March& march, std::span<const ComponentMask::GridPixel> pixels)
      : march_(march), start_(march.mask.data() + pixels[0].index) {
    for (const ComponentMask::GridPixel& pixel : pixels) {
      const Vec3 position = march.mask.position(pixel.index);
      for (int axis = 0; axis < 3; ++axis) {
        positions_[axis][pixel.index - pixels[0].index] = static_cast<float>(position[axis]);
      }
    }
  }

  HWY_NOINLINE void finish(int ray, const Row& marching, Row* counts) const {
    const int first_tie = march_.table.first_tie(ray);
    uint8_t inside[kCount];
    for (int i = 0; i < kCount; ++i) {
      inside[i] = counts[0][i] + (kWide ? counts[1][i] << 8 : 0) == first_tie ? marching[i] : 0;
    }
    uint8_t any = 0xFF;
    for (int n = first_tie; any != 0; ++n) {
      uint8_t hits[kCount];
      const RayTable::Probe& probe = march_.table.probes(ray)[n];
      probe_from(probe, probe.shift, hits);
      any = 0;
      for (int i = 0; i < kCount; ++i) {
        any |= inside[i] &= hits[i];
        counts[0][i] -= inside[i];
      }
      if (kWide && n % 256 == 255) {
        for (int i = 0; i < kCount; ++i) counts[1][i] -= inside[i];
      }
    }
  }

 private:
  // Starts from `shift`, and tries both candidates on each tied axis from kAxis on.
  template <int kAxis = 0>
  void probe_from(const RayTable::Probe& probe, Vec3 shift, uint8_t* HWY_RESTRICT hits) const {
    if constexpr (kAxis == 3) {
      std::memcpy(hits, start_ + march_.mask.offset(shift[kZ], shift[kY], shift[kX]), kCount);
    } else {
      probe_from<kAxis + 1>(probe, shift, hits);
      if (!probe.tied[kAxis]) return;
      const auto lower = static_cast<float>(shift[kAxis]++);
      uint8_t further[kCount];
      probe_from<kAxis + 1>(probe, shift, further);
      for (int i = 0; i < kCount; ++i) {
        const float from = positions_[kAxis][i];
        const uint8_t goes_further =
            probed_pixel(from, probe.offset[kAxis]) - from == lower ? 0 : 0xFF;
        hits[i] ^= (hits[i] ^ further[i]) & goes_further;
      }
    }
  }

  const March& march_;
  const uint8_t* start_;
  float positions_[3][kCount] = {};
};

// Transposes each square of 16 rows by 16 lanes in place, for copy_lane to read.
HWY_INLINE void transpose(Row* rows, int lanes) {
#if HWY_TARGET == HWY_SCALAR
  (void)rows;
  (void)lanes;
#else
  const Bytes d;
  for (int lane = 0; lane < lanes; lane += kLanes) {
    ByteVec square[kGroup];
    for (int i = 0; i < kGroup; ++i) square[i] = hn::Load(d, rows[i] + lane);
    starfeed::HWY_NAMESPACE::transpose_squares(d, square);
    for (int i = 0; i < kGroup; ++i) hn::Store(square[i], d, rows[i] + lane);
  }
#endif
}

// Where a lane's counts start after transpose().
HWY_INLINE int place_of(int lane) {
  return HWY_TARGET == HWY_SCALAR ? lane : (lane & (kGroup - 1)) * kBlock + (lane & -kGroup);
}

HWY_INLINE void copy_lane(const uint8_t* from, int bytes, uint8_t* to) {
#if HWY_TARGET == HWY_SCALAR
  for (ptrdiff_t i = 0; i < bytes; ++i) to[i] = from[i * kBlock];
#else
  std::memcpy(to, from, bytes);
#endif
}

template <bool kWide, int kVectors>
void march_block(const March& march, std::span<const ComponentMask::GridPixel> pixels) {
  constexpr int kStepBytes = kWide ? 2 : 1;
  const int pixel_bytes = march.table.ray_count() * kStepBytes;
  const int32_t first_index = pixels[0].index;
  const uint8_t* start = march.mask.data() + first_index;
  // Lanes after the last pixel may lie in another phase, for which the offsets do not hold.
  HWY_ALIGN Row marching = {};
  std::memcpy(marching, start, pixels.back().index - first_index + 1);
  HWY_ALIGN Row counts[kGroup];
  int places[kBlock];
  uint8_t* outs[kBlock];
  for (size_t i = 0; i < pixels.size(); ++i) {
    places[i] = place_of(pixels[i].index - first_index);
    outs[i] = march.out.steps.data() + size_t{pixels[i].rank} * pixel_bytes;
  }
  std::optional<TiedRays<kWide, kVectors * kLanes>> tied_rays;
  for (int group = 0; group < pixel_bytes; group += kGroup) {
    const int bytes = std::min(kGroup, pixel_bytes - group);
    for (int row = 0; row < bytes; row += kStepBytes) {
      const int ray = (group + row) / kStepBytes;
      const int32_t* offsets = march.offsets + ptrdiff_t{ray} * march.probes;
      const int probes = std::min(march.probes, march.table.first_tie(ray));
      if (march_ray<kWide, kVectors>(start, marching, offsets, probes, counts + row)) {
        if (!tied_rays) tied_rays.emplace(march, pixels);
        tied_rays->finish(ray, marching, counts + row);
      }
    }
    for (int row = bytes; row < kGroup; ++row) std::memset(counts[row], 0, kBlock);
    transpose(counts, kVectors * kLanes);
    const auto copy_out = [&](int size) HWY_ATTR {
      const auto* all = reinterpret_cast<const uint8_t*>(counts);
      for (size_t i = 0; i < pixels.size(); ++i) copy_lane(all + places[i], size, outs[i] + group);
    };
    bytes == kGroup ? copy_out(kGroup) : copy_out(bytes);  // A constant size is one move.
  }
}

void march_any_block(const March& march, std::span<const ComponentMask::GridPixel> pixels) {
  if (march.out.step_bytes == 2) return march_block<true, kMaxVectors>(march, pixels);
  // A small nucleus on a coarse grid fits one or two vectors.
  const int lanes = pixels.back().index - pixels.front().index + 1;
  if (lanes <= kLanes) return march_block<false, 1>(march, pixels);
  if (lanes <= 2 * kLanes) return march_block<false, 2>(march, pixels);
  march_block<false, kMaxVectors>(march, pixels);
}

void fill_offsets(const RayTable& table, const RayMarcher::Shifts& shifts, int probes,
                  const ComponentMask& mask, int32_t* HWY_RESTRICT offsets) {
  for (ptrdiff_t ray = 0; ray < table.ray_count(); ++ray) {
    const int32_t* z = shifts[kZ].data() + ray * table.length();
    const int32_t* y = shifts[kY].data() + ray * table.length();
    const int32_t* x = shifts[kX].data() + ray * table.length();
    for (int n = 0; n < probes; ++n) offsets[ray * probes + n] = mask.offset(z[n], y[n], x[n]);
  }
}

// Each block starts at the next foreground pixel, which skips the background between.
void find_blocks(std::span<const ComponentMask::GridPixel> pixels, std::vector<uint32_t>& blocks) {
  blocks.assign(1, 0);
  while (blocks.back() < pixels.size()) {
    const auto rest = pixels.subspan(blocks.back());
    const auto near = rest.first(std::min<size_t>(rest.size(), kBlock));
    const auto end = std::partition_point(near.begin(), near.end(), [&](const auto& pixel) {
      return pixel.index < near[0].index + kBlock;
    });
    blocks.push_back(blocks.back() + static_cast<uint32_t>(end - near.begin()));
  }
}

void march_component(const RayTable& table, const RayMarcher::Shifts& shifts, int most_steps,
                     RayMarcher::Scratch& scratch, ThreadPool& pool, Packed& out) {
  // Whole vectors of offsets are quicker to make than a ragged end.
  const int probes = std::min(round_up(most_steps + 1, 16), table.length());
  scratch.offsets.resize(static_cast<size_t>(table.ray_count()) * probes);
  fill_offsets(table, shifts, probes, scratch.mask, scratch.offsets.data());

  const std::span<const ComponentMask::GridPixel> pixels = scratch.mask.pixels();
  std::vector<uint32_t>& blocks = scratch.blocks;
  find_blocks(pixels, blocks);

  const March march{table, scratch.mask, scratch.offsets.data(), probes, out};
  constexpr int64_t kProbesPerTask = 1 << 18;
  const int64_t grain = 1 + kProbesPerTask / static_cast<int64_t>(scratch.offsets.size());
  pool.parallel_for(std::ssize(blocks) - 1, grain, [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      march_any_block(march, pixels.subspan(blocks[b], blocks[b + 1] - blocks[b]));
    }
  });
}

}  // namespace starfeed::stardist::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::stardist {

HWY_EXPORT(march_component);

RayMarcher::RayMarcher(const RayTable& table, ThreadPool& pool) : table_(table), pool_(pool) {
  for (int ray = 0; ray < table.ray_count(); ++ray) {
    for (const RayTable::Probe& probe : table.probes(ray)) {
      for (int axis = 0; axis < 3; ++axis) shifts_[axis].push_back(probe.shift[axis]);
    }
  }
}

void RayMarcher::count(const GridRuns& labels, const Component& component, Packed& out) {
  const auto scratch = scratch_.acquire();
  scratch->mask.assign(labels, component, table_.reach());
  if (scratch->mask.pixels().empty()) return;
  const int most_steps = table_.most_steps(component.box.shape());
  HWY_DYNAMIC_DISPATCH(march_component)(table_, shifts_, most_steps, *scratch, pool_, out);
}

}  // namespace starfeed::stardist
#endif
