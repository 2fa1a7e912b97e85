#include "kernels/targets/stardist/distances_and_prob.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace starfeed::stardist {
namespace {

constexpr Vec3 kEveryPixel{1, 1, 1};

void assign_ranks(GridRuns& labels) {
  labels.ranks.clear();
  uint32_t rank = 0;
  for (const Run& run : labels.runs) {
    labels.ranks.push_back(rank);
    if (run.label > 0) rank += labels.columns(run).count();
  }
}

// The runs of the array that holds only the grid's pixels. Ranks stay the same.
void subsample(const GridRuns& full, GridRuns& out) {
  out.shape = ceil_div(full.shape, full.grid);
  out.grid = kEveryPixel;
  out.runs.clear();
  for (const Run& run : full.runs) {
    const GridRuns::Columns columns = full.columns(run);
    if (columns.count() == 0) continue;
    const Run next{run.z / full.grid[kZ], run.y / full.grid[kY], columns.begin, columns.end,
                   run.label};
    Run* last = out.runs.empty() ? nullptr : &out.runs.back();
    if (last != nullptr && last->label == next.label && last->z == next.z && last->y == next.y &&
        last->end == next.begin) {
      last->end = next.end;  // The gap between them fell between the grid's pixels.
    } else {
      out.runs.push_back(next);
    }
  }
  assign_ranks(out);
}

// Returns the number of foreground pixels.
size_t list_spans(const GridRuns& labels, Packed& out) {
  const Vec3 shape = ceil_div(labels.shape, labels.grid);
  out.foreground.clear();
  out.ignored.clear();
  size_t foreground = 0;
  for (const Run& run : labels.runs) {
    const GridRuns::Columns columns = labels.columns(run);
    const auto length = static_cast<uint32_t>(columns.count());
    if (length == 0) continue;
    const auto start = static_cast<uint32_t>(
        flat_index(shape, run.z / labels.grid[kZ], run.y / labels.grid[kY], columns.begin));
    append_span({start, length}, run.label > 0 ? out.foreground : out.ignored);
    if (run.label > 0) foreground += length;
  }
  return foreground;
}

bool fills_array(const GridRuns& labels, const Component& component) {
  return std::ssize(component.runs) == int64_t{labels.shape[kZ]} * labels.shape[kY] &&
         std::ranges::all_of(component.runs, [&](uint32_t i) {
           return labels.runs[i].end - labels.runs[i].begin == labels.shape[kX];
         });
}

// Gives every component the largest value among the components of its object.
void share_maxima(std::span<const Component> components, std::vector<uint32_t>& order,
                  std::vector<float>& maxima) {
  order.resize(components.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](uint32_t a, uint32_t b) {
    return std::pair(components[a].label, maxima[a]) > std::pair(components[b].label, maxima[b]);
  });
  for (size_t i = 1; i < order.size(); ++i) {
    if (components[order[i]].label == components[order[i - 1]].label) {
      maxima[order[i]] = maxima[order[i - 1]];
    }
  }
}

}  // namespace

DistancesAndProb::DistancesAndProb(const Spec& spec, const RayTable& table, ThreadPool& pool)
    : spec_(spec),
      table_(table),
      pool_(pool),
      marcher_(table, pool),
      distance_transform_(spec.dimensions, squared_lengths(spec.patch, spec.anisotropy), pool) {}

void DistancesAndProb::make(std::span<const int32_t> labels, Packed& out, Parts parts,
                            StageTimer timer) {
  const auto scratch = scratch_.acquire();
  GridRuns& full = scratch->full;
  full.shape = spec_.patch;
  full.grid = spec_.grid;
  find_runs(labels, spec_.patch, full.runs);
  assign_ranks(full);
  out.prob.resize(list_spans(full, out));

  // A ray with long steps can jump from one component of an object to another.
  const bool rays_jump = std::ranges::max(table_.reach()) > 1;
  const std::span<const Component> components =
      rays_jump ? scratch->finder.whole_objects(full.runs)
                : scratch->finder.connected(full.runs, full.shape);
  timer.lap(Stage::kPacking);
  if (parts.steps) make_steps(full, components, out);
  timer.lap(Stage::kDistances);
  if (!parts.prob) return;

  // StarDist subsamples before the distance transform in 2D, and after it in 3D.
  if (spec_.dimensions == 2 && spec_.grid != kEveryPixel) {
    GridRuns& coarse = scratch->subsampled;
    subsample(full, coarse);
    make_prob(coarse, scratch->finder.connected(coarse.runs, coarse.shape), *scratch, out);
  } else {
    make_prob(full, components, *scratch, out);
  }
  timer.lap(Stage::kProbability);
}

void DistancesAndProb::make_steps(const GridRuns& labels, std::span<const Component> components,
                                  Packed& out) {
  const bool wide = std::ranges::any_of(components, [&](const Component& component) {
    return table_.most_steps(component.box.shape()) > 255;
  });
  out.step_bytes = wide ? 2 : 1;
  out.steps.resize(out.prob.size() * table_.ray_count() * out.step_bytes);
  for_each_component(components.size(),
                     [&](size_t i) { marcher_.count(labels, components[i], out); });
}

void DistancesAndProb::make_prob(const GridRuns& labels, std::span<const Component> components,
                                 Scratch& scratch, Packed& out) {
  std::vector<float>& maxima = scratch.maxima;
  maxima.resize(components.size());
  for_each_component(components.size(), [&](size_t i) {
    maxima[i] = distance_transform_.squared(labels, components[i],
                                            fills_array(labels, components[i]), out.prob);
  });
  share_maxima(components, scratch.by_label, maxima);
  for_each_component(components.size(), [&](size_t i) {
    const float largest = std::sqrt(maxima[i]);
    for (const uint32_t run : components[i].runs) {
      const int count = labels.columns(labels.runs[run]).count();
      for (float& prob : std::span(out.prob).subspan(labels.ranks[run], count)) {
        prob = std::sqrt(prob) / largest;
      }
    }
  });
}

void DistancesAndProb::for_each_component(size_t count, const std::function<void(size_t)>& body) {
  // A small patch is done before another thread would wake.
  constexpr int64_t kPixelsPerTask = 1 << 16;
  const auto components = static_cast<int64_t>(count);
  const int64_t tasks = ceil_div(volume(spec_.patch), kPixelsPerTask);
  pool_.parallel_for(components, ceil_div(components, tasks), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  });
}

}  // namespace starfeed::stardist
