#include "kernels/labels/runs.h"

#define HWY_TARGET_INCLUDE "kernels/labels/runs.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// Bit i tells whether labels[i] differs from the label before it. Precondition: count <= 64.
HWY_INLINE uint64_t changes(const int32_t* labels, int count) {
  const hn::CappedTag<int32_t, 16> d;
  constexpr int kLanes = hn::MaxLanes(d);
  uint64_t all = 0;
  int i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    uint64_t bits = 0;
    hn::StoreMaskBits(d, hn::Ne(hn::LoadU(d, labels + i), hn::LoadU(d, labels + i - 1)),
                      reinterpret_cast<uint8_t*>(&bits));
    all |= bits << i;
  }
  for (; i < count; ++i) all |= static_cast<uint64_t>(labels[i] != labels[i - 1]) << i;
  return all;
}

void append_runs(std::span<const int32_t> row, int z, int y, Buffer<Run>& runs) {
  const auto width = static_cast<int>(row.size());
  int begin = 0;
  const auto end_run = [&](int end) {
    if (row[begin] != 0) runs.push_back({z, y, begin, end, row[begin]});
    begin = end;
  };
  for (int next = 1; next < width; next += 64) {
    // The last stretch overlaps the one before it, to be whole vectors.
    const int count = std::min(64, width - 1);
    const int first = std::min(next, width - count);
    for (uint64_t bits = changes(&row[first], count) >> (next - first); bits != 0;
         bits &= bits - 1) {
      end_run(next + std::countr_zero(bits));
    }
  }
  end_run(width);
}

void find_runs(std::span<const int32_t> labels, const Vec3& shape, Buffer<Run>& runs) {
  runs.clear();
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int y = 0; y < shape[kY]; ++y) {
      HWY_NAMESPACE::append_runs(labels.subspan(flat_index(shape, z, y, 0), shape[kX]), z, y, runs);
    }
  }
}

int32_t bits_of_objects(std::span<const int32_t> labels) {
  int32_t all = 0;
  for (const int32_t label : labels) all |= std::max(label, 0);
  return all;
}

}  // namespace starfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed {

HWY_EXPORT(append_runs);
void append_runs(std::span<const int32_t> row, int z, int y, Buffer<Run>& runs) {
  HWY_DYNAMIC_DISPATCH(append_runs)(row, z, y, runs);
}

HWY_EXPORT(bits_of_objects);
int32_t bits_of_objects(std::span<const int32_t> labels) {
  return HWY_DYNAMIC_DISPATCH(bits_of_objects)(labels);
}

HWY_EXPORT(find_runs);
void find_runs(std::span<const int32_t> labels, const Vec3& shape, Buffer<Run>& runs) {
  HWY_DYNAMIC_DISPATCH(find_runs)(labels, shape, runs);
}

}  // namespace starfeed
#endif
