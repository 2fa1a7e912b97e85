#include "kernels/cpu/star_steps.h"

#include <algorithm>
#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/star_steps.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::cpu::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Bytes = hn::CappedTag<uint8_t, 64>;
using ByteVec = hn::Vec<Bytes>;
constexpr int kLanes = hn::MaxLanes(Bytes());
// A block is marched together, so that its vectors share one offset and one branch per step.
constexpr int kVectors = 4;
constexpr int kBlock = kLanes * kVectors;
static_assert(kBlock <= PieceMask::kGuard);
// Counts are turned from ray-major to pixel-major in groups of this many bytes per pixel.
constexpr int kGroup = 16;

using Row = uint8_t[kBlock];

struct March {
  const RayTable& table;
  const PieceMask& mask;
  const int32_t* offsets;  // [ray][probe]
  int probes;
  PackedTargets& out;
};

HWY_INLINE bool any_set(ByteVec bytes) {
  return !hn::AllTrue(Bytes(), hn::Eq(bytes, hn::Zero(Bytes())));
}

// Makes up to `probes` probes for the `marching` lanes of the block at `start`, and writes the counts' low
// bytes to counts[0] and, if kWide, the high ones to counts[1]. Returns whether any ray goes on.
template <bool kWide>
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
  bool going = true;
  for (int n = 0; n < probes && going; ++n) {
    const uint8_t* probe = start + offsets[n];
    for (ptrdiff_t v = 0; v < kVectors; ++v) {
      inside[v] = hn::And(inside[v], hn::LoadU(d, probe + v * kLanes));
      low[v] = hn::Sub(low[v], inside[v]);  // 0xFF is -1.
      if (kWide && n % 256 == 255) high[v] = hn::Sub(high[v], inside[v]);
    }
    going = any_set(hn::Or(hn::Or3(inside[0], inside[1], inside[2]), inside[3]));
  }
  for (ptrdiff_t v = 0; v < kVectors; ++v) {
    hn::Store(low[v], d, counts[0] + v * kLanes);
    if (kWide) hn::Store(high[v], d, counts[1] + v * kLanes);
  }
  return going;
}

// The exact path: from a ray's first tie on, each pixel that is still inside goes on alone.
template <bool kWide>
HWY_NOINLINE void finish_tied_ray(const March& march, std::span<const PieceMask::GridPixel> pixels,
                                  int ray, Row* counts) {
  const std::span<const RayTable::Probe> probes = march.table.probes(ray);
  for (const PieceMask::GridPixel& pixel : pixels) {
    const int lane = pixel.index - pixels[0].index;
    int steps = counts[0][lane] + (kWide ? counts[1][lane] << 8 : 0);
    if (steps < march.table.first_tie(ray)) continue;
    const Vec3 from = march.mask.position(pixel.index);
    const auto shift = [&](int axis) {
      return probed_pixel(from[axis], probes[steps].offset[axis]) - from[axis];
    };
    const uint8_t* start = march.mask.data() + pixel.index;
    while (start[march.mask.offset(shift(kZ), shift(kY), shift(kX))] != 0) ++steps;
    counts[0][lane] = static_cast<uint8_t>(steps);
    if (kWide) counts[1][lane] = static_cast<uint8_t>(steps >> 8);
  }
}

// Transposes in place within each 16 lanes: afterwards, lane's bytes are at transposed(rows, lane).
HWY_INLINE void transpose(Row* rows) {
#if HWY_TARGET == HWY_SCALAR
  (void)rows;
#else
  const Bytes d;
  for (int lane = 0; lane < kBlock; lane += kLanes) {
    ByteVec a[kGroup];
    ByteVec b[kGroup];
    for (int i = 0; i < kGroup; ++i) a[i] = hn::Load(d, rows[i] + lane);
    const auto interleave = [&](const ByteVec* from, ByteVec* to) HWY_ATTR {
      for (ptrdiff_t i = 0; i < kGroup / 2; ++i) {
        to[2 * i] = hn::InterleaveLower(d, from[i], from[i + kGroup / 2]);
        to[2 * i + 1] = hn::InterleaveUpper(d, from[i], from[i + kGroup / 2]);
      }
    };
    interleave(a, b);
    interleave(b, a);
    interleave(a, b);
    interleave(b, a);
    for (int i = 0; i < kGroup; ++i) hn::Store(a[i], d, rows[i] + lane);
  }
#endif
}

HWY_INLINE void copy_lane(const Row* transposed, int lane, int bytes, uint8_t* to) {
#if HWY_TARGET == HWY_SCALAR
  for (int i = 0; i < bytes; ++i) to[i] = transposed[i][lane];
#else
  const uint8_t* from = transposed[lane & (kGroup - 1)] + (lane & -kGroup);
  if (bytes == kGroup) {
    std::memcpy(to, from, kGroup);
  } else {
    std::memcpy(to, from, bytes);
  }
#endif
}

template <bool kWide>
void march_block(const March& march, std::span<const PieceMask::GridPixel> pixels) {
  constexpr int kStepBytes = kWide ? 2 : 1;
  const int pixel_bytes = march.table.ray_count() * kStepBytes;
  const int32_t first_index = pixels[0].index;
  const uint8_t* start = march.mask.data() + first_index;
  // Lanes after the last pixel may lie in another phase, for which the offsets do not hold.
  HWY_ALIGN Row marching = {};
  std::memcpy(marching, start, pixels.back().index - first_index + 1);
  HWY_ALIGN Row counts[kGroup];
  for (int group = 0; group < pixel_bytes; group += kGroup) {
    const int bytes = std::min(kGroup, pixel_bytes - group);
    for (int row = 0; row < bytes; row += kStepBytes) {
      const int ray = (group + row) / kStepBytes;
      const int32_t* offsets = march.offsets + ptrdiff_t{ray} * march.probes;
      const int probes = std::min(march.probes, march.table.first_tie(ray));
      if (march_ray<kWide>(start, marching, offsets, probes, counts + row)) {
        finish_tied_ray<kWide>(march, pixels, ray, counts + row);
      }
    }
    for (int row = bytes; row < kGroup; ++row) std::memset(counts[row], 0, kBlock);
    transpose(counts);
    uint8_t* out = march.out.steps.data() + group;
    for (const PieceMask::GridPixel& pixel : pixels) {
      copy_lane(counts, pixel.index - first_index, bytes, out + size_t{pixel.rank} * pixel_bytes);
    }
  }
}

void fill_offsets(const RayTable& table, const StepCounter::Shifts& shifts, int probes,
                  const PieceMask& mask, int32_t* HWY_RESTRICT offsets) {
  for (ptrdiff_t ray = 0; ray < table.ray_count(); ++ray) {
    const int32_t* z = shifts[kZ].data() + ray * table.length();
    const int32_t* y = shifts[kY].data() + ray * table.length();
    const int32_t* x = shifts[kX].data() + ray * table.length();
    for (int n = 0; n < probes; ++n) offsets[ray * probes + n] = mask.offset(z[n], y[n], x[n]);
  }
}

// Each block starts at the next foreground pixel, which skips the background between.
void find_blocks(std::span<const PieceMask::GridPixel> pixels, std::vector<uint32_t>& blocks) {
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

void march_piece(const RayTable& table, const StepCounter::Shifts& shifts, int most_steps,
                 StepCounter::Scratch& scratch, ThreadPool& pool, PackedTargets& out) {
  // Whole vectors of offsets are quicker to make than a ragged end.
  const int probes = std::min(round_up(most_steps + 1, 16), table.length());
  scratch.offsets.resize(static_cast<size_t>(table.ray_count()) * probes);
  fill_offsets(table, shifts, probes, scratch.mask, scratch.offsets.data());

  const std::span<const PieceMask::GridPixel> pixels = scratch.mask.pixels();
  std::vector<uint32_t>& blocks = scratch.blocks;
  find_blocks(pixels, blocks);

  const March march{table, scratch.mask, scratch.offsets.data(), probes, out};
  constexpr int64_t kProbesPerTask = 1 << 18;
  const int64_t grain = 1 + kProbesPerTask / static_cast<int64_t>(scratch.offsets.size());
  pool.parallel_for(std::ssize(blocks) - 1, grain, [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      const auto block = pixels.subspan(blocks[b], blocks[b + 1] - blocks[b]);
      out.step_bytes == 2 ? march_block<true>(march, block) : march_block<false>(march, block);
    }
  });
}

}  // namespace starfeed::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cpu {

HWY_EXPORT(march_piece);

StepCounter::StepCounter(const RayTable& table, ThreadPool& pool) : table_(table), pool_(pool) {
  for (int ray = 0; ray < table.ray_count(); ++ray) {
    for (const RayTable::Probe& probe : table.probes(ray)) {
      for (int axis = 0; axis < 3; ++axis) shifts_[axis].push_back(probe.shift[axis]);
    }
  }
}

void StepCounter::count(const GridRuns& labels, const Piece& piece, PackedTargets& out) {
  const auto scratch = scratch_.lease();
  scratch->mask.draw(labels, piece, table_.reach());
  if (scratch->mask.pixels().empty()) return;
  const int most_steps = table_.most_steps(piece.box.shape());
  HWY_DYNAMIC_DISPATCH(march_piece)(table_, shifts_, most_steps, *scratch, pool_, out);
}

}  // namespace starfeed::cpu
#endif
