#include "kernels/targets/stardist/completion.h"

#include <numeric>

#include "kernels/plan/sample_plan.h"

namespace starfeed::stardist {
namespace {

bool is_marked(int32_t label) { return label >= kCutMark; }

std::span<const int32_t> crop(std::span<const int32_t> labels, const Spec& spec,
                              Buffer<int32_t>& out) {
  out.resize(volume(spec.inner()));
  copy_cropped(labels.data(), spec.patch, 1, spec.crop(), out.data());
  return out;
}

// At each pixel of the grid: its rank, or -1 on the background.
void list_ranks(const Packed& targets, const Vec3& grid, std::vector<int32_t>& ranks) {
  ranks.assign(volume(grid), -1);
  int32_t rank = 0;
  for (const Span& span : targets.foreground) {
    std::iota(&ranks[span.start], &ranks[span.start] + span.length, rank);
    rank += static_cast<int32_t>(span.length);
  }
}

template <class Visit>
void for_each_rank(const Packed& targets, const Visit& visit) {
  size_t rank = 0;
  for (const Span& span : targets.foreground) {
    for (uint32_t i = 0; i < span.length; ++i) visit(rank++, span.start + i);
  }
}

}  // namespace

ShapeCompletion::ShapeCompletion(const Spec& spec, const RayTable& table, ThreadPool& pool)
    : spec_(spec),
      inner_spec_{spec.dimensions, spec.inner(), spec.grid, spec.anisotropy, spec.rays},
      whole_(spec, table, pool),
      inner_(inner_spec_, table, pool) {}

void ShapeCompletion::clear_cut_components(const LabelPatch& patch, Scratch& scratch) const {
  const int height = spec_.patch[kY];
  const int width = spec_.patch[kX];
  const auto offset = [&](const Run& run) { return flat_index(spec_.patch, 0, run.y, run.begin); };
  scratch.cleared.assign(patch.labels.begin(), patch.labels.end());
  find_runs(patch.labels, spec_.patch, scratch.runs);
  for (const Component& component : scratch.finder.connected(scratch.runs, spec_.patch)) {
    const auto& [lo, hi] = component.box;
    const bool cut = lo[kY] == 0 || lo[kX] == 0 || hi[kY] == height || hi[kX] == width ||
                     std::ranges::any_of(component.runs, [&](uint32_t i) {
                       const Run& run = scratch.runs[i];
                       const int32_t* first = &patch.marked[offset(run)];
                       return std::any_of(first, first + (run.end - run.begin), is_marked);
                     });
    if (!cut) continue;
    for (const uint32_t i : component.runs) {
      const Run& run = scratch.runs[i];
      std::fill_n(&scratch.cleared[offset(run)], run.end - run.begin, 0);
    }
  }
}

void ShapeCompletion::make(const LabelPatch& patch, Packed& out, StageTimer timer) {
  const auto scratch = scratch_.acquire();
  Packed& other = scratch->of_cleared;
  std::vector<int32_t>& ranks = scratch->ranks;
  clear_cut_components(patch, *scratch);
  timer.lap(Stage::kPacking);

  const Vec3 grid = spec_.grid_shape();
  inner_.make(crop(patch.labels, spec_, scratch->cropped), out, {.steps = false});
  inner_.make(crop(scratch->cleared, spec_, scratch->cropped), other, {.steps = false});
  list_ranks(other, grid, ranks);
  out.dist_mask.resize(out.prob.size());
  for_each_rank(out, [&](size_t rank, uint32_t pixel) {
    out.dist_mask[rank] = ranks[pixel] < 0 ? 0 : other.prob[ranks[pixel]];
  });
  timer.lap(Stage::kProbability);

  whole_.make(scratch->cleared, other, {.prob = false});
  const Vec3 whole_grid = ceil_div(spec_.patch, spec_.grid);
  const Vec3 margin = ceil_div(spec_.crop(), spec_.grid);
  list_ranks(other, whole_grid, ranks);
  const size_t bytes = spec_.rays.size() * other.step_bytes;
  out.step_bytes = other.step_bytes;
  out.steps.assign(out.prob.size() * bytes, 0);
  for_each_rank(out, [&](size_t rank, uint32_t pixel) {
    const auto [y, x] = std::div(static_cast<int>(pixel), grid[kX]);
    const int32_t from = ranks[flat_index(whole_grid, 0, y + margin[kY], x + margin[kX])];
    if (from >= 0) std::copy_n(&other.steps[from * bytes], bytes, &out.steps[rank * bytes]);
  });
  timer.lap(Stage::kDistances);
}

}  // namespace starfeed::stardist
