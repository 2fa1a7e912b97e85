#include "kernels/labels/distance_transform.h"

#include <algorithm>
#include <cstring>

#define HWY_TARGET_INCLUDE "kernels/labels/distance_transform.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace starfeed::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using FloatVec = hn::Vec<Floats>;
constexpr int kLanes = hn::MaxLanes(Floats());

// The squared distance to the run's ends. May write zeros up to a vector past it.
HWY_INLINE void write_run(const Run& run, bool open_left, bool open_right, float spacing,
                          float* to) {
  const Floats d;
  const auto length = static_cast<float>(run.end - run.begin);
  const FloatVec left_end = open_left ? hn::Neg(hn::Inf(d)) : hn::Set(d, -1);
  const FloatVec right_end = open_right ? hn::Inf(d) : hn::Set(d, length);
  for (int x = 0; x < run.end - run.begin; x += kLanes) {
    const FloatVec at = hn::Iota(d, static_cast<float>(x));
    const FloatVec pixels = hn::Min(hn::Sub(at, left_end), hn::Sub(right_end, at));
    const FloatVec square = hn::Mul(hn::Mul(pixels, pixels), hn::Set(d, spacing));
    hn::StoreU(hn::IfThenElseZero(hn::Lt(at, hn::Set(d, length)), square), d, to + x);
  }
}

// to[x] = the least of from[x + n * stride] + costs[|n|], for n from -before to after.
// Returns the row's maximum.
template <int kCount>
HWY_INLINE FloatVec relax_vectors(const float* from, ptrdiff_t stride, int before, int after,
                                  const float* costs, float* to) {
  const Floats d;
  FloatVec best[kCount];
  for (ptrdiff_t v = 0; v < kCount; ++v) best[v] = hn::Load(d, from + v * kLanes);
  FloatVec largest = hn::Max(best[0], best[kCount - 1]);
  for (int n = 1; n <= std::max(before, after); ++n) {
    const FloatVec cost = hn::Set(d, costs[n]);
    if (hn::AllFalse(d, hn::Gt(largest, cost))) break;
    // Past either end the last row stands in, at a cost that cannot win.
    const float* up = from - std::min(n, before) * stride;
    const float* down = from + std::min(n, after) * stride;
    for (ptrdiff_t v = 0; v < kCount; ++v) {
      const FloatVec nearer = hn::Min(hn::Load(d, up + v * kLanes), hn::Load(d, down + v * kLanes));
      best[v] = hn::Min(best[v], hn::Add(nearer, cost));
    }
    largest = hn::Max(best[0], best[kCount - 1]);
  }
  for (ptrdiff_t v = 0; v < kCount; ++v) hn::Store(best[v], d, to + v * kLanes);
  return largest;
}

// One pass along `axis` over an array whose rows are whole vectors.
void relax_rows(const float* from, const Vec3& shape, int axis, const float* costs, int64_t begin,
                int64_t end, float* to, float* row_maxima) {
  const Floats d;
  const int width = shape[kX];
  const ptrdiff_t stride = axis == kY ? width : ptrdiff_t{width} * shape[kY];
  Vec3 at{static_cast<int>(begin / shape[kY]), static_cast<int>(begin % shape[kY]), 0};
  for (int64_t row = begin; row < end; ++row) {
    const int before = at[axis];
    const int after = shape[axis] - 1 - before;
    FloatVec largest = hn::Zero(d);
    int64_t i = row * width;
    for (; i + int64_t{2} * kLanes <= (row + 1) * width; i += int64_t{2} * kLanes) {
      largest = hn::Max(largest, relax_vectors<2>(from + i, stride, before, after, costs, to + i));
    }
    if (i < (row + 1) * width) {
      largest = hn::Max(largest, relax_vectors<1>(from + i, stride, before, after, costs, to + i));
    }
    row_maxima[row] = hn::GetLane(hn::MaxOfLanes(d, largest));
    if (++at[kY] == shape[kY]) at = {at[kZ] + 1, 0, 0};
  }
}

float transform_component(const GridRuns& labels, const Component& component, bool edge_is_outside,
                          int dimensions, const SquaredLengths& costs,
                          DistanceTransform::Scratch& scratch, ThreadPool& pool, float* by_rank) {
  // The box, with the outside rows and planes next to it.
  Box box = component.box;
  for (int axis = 3 - dimensions; axis < kX; ++axis) {
    if (edge_is_outside || box.lo[axis] > 0) --box.lo[axis];
    if (edge_is_outside || box.hi[axis] < labels.shape[axis]) ++box.hi[axis];
  }
  Vec3 shape = box.shape();
  shape[kX] = round_up(shape[kX], kLanes);
  const auto index_of = [&](const Run& run, int x) {
    return flat_index(shape, run.z - box.lo[kZ], run.y - box.lo[kY], x - box.lo[kX]);
  };

  const int64_t rows = int64_t{shape[kZ]} * shape[kY];
  scratch.squares.resize(volume(shape) + kLanes);
  scratch.relaxed.resize(volume(shape));
  scratch.row_maxima.resize(rows);
  float* from = scratch.squares.data();
  float* to = scratch.relaxed.data();
  std::memset(from, 0, volume(shape) * sizeof(float));
  for (const uint32_t i : component.runs) {
    const Run& run = labels.runs[i];
    write_run(run, !edge_is_outside && run.begin == 0,
              !edge_is_outside && run.end == labels.shape[kX], costs[kX][1],
              from + index_of(run, run.begin));
  }

  constexpr int64_t kPixelsPerTask = 1 << 17;
  for (int axis = kY; axis >= 3 - dimensions; --axis) {
    pool.parallel_for(rows, 1 + kPixelsPerTask / shape[kX], [&](int64_t begin, int64_t end) {
      relax_rows(from, shape, axis, costs[axis].data(), begin, end, to, scratch.row_maxima.data());
    });
    std::swap(from, to);
  }

  const ptrdiff_t grid = labels.grid[kX];
  for (const uint32_t i : component.runs) {
    const GridRuns::Columns columns = labels.columns(labels.runs[i]);
    const int64_t first = index_of(labels.runs[i], columns.begin * labels.grid[kX]);
    float* out = by_rank + labels.ranks[i];
    for (int n = 0; n < columns.count(); ++n) out[n] = from[first + n * grid];
  }
  return *std::max_element(scratch.row_maxima.begin(), scratch.row_maxima.end());
}

}  // namespace starfeed::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed {

HWY_EXPORT(transform_component);
float DistanceTransform::squared(const GridRuns& labels, const Component& component,
                                 bool edge_is_outside, std::span<float> by_rank) {
  const auto scratch = scratch_.acquire();
  return HWY_DYNAMIC_DISPATCH(transform_component)(labels, component, edge_is_outside, dimensions_,
                                                   costs_, *scratch, pool_, by_rank.data());
}

}  // namespace starfeed
#endif
