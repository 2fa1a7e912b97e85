#include "server/image/holes.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace starfeed {
namespace {

bool share_row(const Run& a, const Run& b) { return a.z == b.z && a.y == b.y; }

// The first of `runs`, which are in raster order, that does not lie wholly before `run`.
size_t first_reaching(const Buffer<Run>& runs, const Run& run) {
  return std::partition_point(runs.begin(), runs.end(),
                              [&](const Run& other) {
                                return std::tie(other.z, other.y, other.end) <=
                                       std::tie(run.z, run.y, run.begin);
                              }) -
         runs.begin();
}

// The stretches between a piece's runs that have no way out from face to face.
Buffer<Run> holes_of(const Component& piece, const Buffer<Run>& runs, int dimensions) {
  Buffer<Run> rows;  // From the piece's first pixel in a row to its last.
  Buffer<Run> gaps;
  for (const uint32_t i : piece.runs) {
    const Run& run = runs[i];
    if (rows.empty() || !share_row(rows.back(), run)) {
      rows.push_back(run);
    } else {
      gaps.push_back({run.z, run.y, std::exchange(rows.back().end, run.end), run.begin, run.label});
    }
  }
  const auto for_each_neighbour = [&](const Run& gap, const auto& visit) {
    constexpr std::pair<int, int> kSteps[] = {{0, -1}, {0, 1}, {-1, 0}, {1, 0}};
    for (const auto& [dz, dy] : std::span(kSteps).first(dimensions == 2 ? 2 : 4))
      visit(Run{gap.z + dz, gap.y + dy, gap.begin, gap.end, 0});
  };
  std::vector<bool> open(gaps.size());
  Buffer<size_t> pending;
  const auto reach = [&](size_t gap) {
    if (!open[gap]) pending.push_back(gap);
    open[gap] = true;
  };
  for (size_t i = 0; i < gaps.size(); ++i) {
    for_each_neighbour(gaps[i], [&](const Run& beside) {
      const size_t row = first_reaching(rows, beside);
      const bool is_within = row < rows.size() && share_row(rows[row], beside) &&
                             rows[row].begin <= beside.begin && rows[row].end >= beside.end;
      if (!is_within) reach(i);
    });
  }
  while (!pending.empty()) {
    const Run gap = gaps[pending.back()];
    pending.pop_back();
    for_each_neighbour(gap, [&](const Run& beside) {
      for (size_t i = first_reaching(gaps, beside);
           i < gaps.size() && share_row(gaps[i], beside) && gaps[i].begin < beside.end; ++i)
        reach(i);
    });
  }
  std::erase_if(gaps, [&](const Run& gap) { return open[&gap - gaps.data()]; });
  return gaps;
}

// Fills what lies between neighbouring runs. Each such stretch is visited once, however many
// objects are nested around it.
class Filler {
 public:
  Filler(Mask& mask, const Buffer<Run>& runs) : mask_(mask), runs_(runs), unfilled_(runs.size()) {
    std::iota(unfilled_.begin(), unfilled_.end(), 0);
  }

  // The hole begins where one run ends, and ends where another begins.
  void fill(const Run& hole) {
    const size_t last = first_reaching(runs_, {hole.z, hole.y, hole.end, hole.end, 0});
    for (size_t i = next_unfilled(first_reaching(runs_, hole) - 1); i < last;
         i = next_unfilled(i)) {
      std::visit(
          [&]<class Code>(Buffer<Code>& codes) {
            Code* row = &codes[flat_index(mask_.shape, hole.z, hole.y, 0)];
            std::replace(row + runs_[i].end, row + runs_[i + 1].begin, Code{0},
                         static_cast<Code>(hole.label));
          },
          mask_.codes);
      unfilled_[i] = i + 1;
    }
  }

 private:
  size_t next_unfilled(size_t i) {
    while (unfilled_[i] != i) i = unfilled_[i] = unfilled_[unfilled_[i]];
    return i;
  }

  Mask& mask_;
  const Buffer<Run>& runs_;
  Buffer<uint32_t> unfilled_;  // A run's own index until the stretch after it is filled.
};

// Gives each hole its object's code plus `offset`, and returns the holes.
Buffer<Run> recode_holes(Mask& mask, int dimensions, int32_t offset) {
  const Buffer<Run> runs = mask.runs();
  ComponentFinder finder;
  const std::span<const Component> pieces = finder.connected(runs, mask.shape);
  // A hole lies between two runs of one row.
  const auto in_one_row = [&](uint32_t a, uint32_t b) { return share_row(runs[a], runs[b]); };
  Buffer<Run> holes;
  int32_t highest = 0;
  // A piece inside another starts later in raster order, so going backwards puts it first.
  for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
    if (std::adjacent_find(piece->runs.begin(), piece->runs.end(), in_one_row) == piece->runs.end())
      continue;
    for (const Run& hole : holes_of(*piece, runs, dimensions))
      highest = std::max(highest, holes.emplace_back(hole).label += offset);
  }
  mask.widen_for(highest);
  Filler filler(mask, runs);
  for (const Run& hole : holes) filler.fill(hole);
  return holes;
}

}  // namespace

void fill_holes(Mask& mask, int dimensions) { recode_holes(mask, dimensions, 0); }

void mark_holes(SourceImage& image, int dimensions) {
  const int32_t offset = 2 * image.mask.ignore_code();
  const Buffer<Run> holes = recode_holes(image.mask, dimensions, offset);
  for (const Run& hole : holes) image.places[hole.label - offset].has_holes = 1;
  if (!holes.empty())
    image.hash = XXH3_64bits_withSeed(holes.data(), holes.size() * sizeof holes[0], image.hash);
}

}  // namespace starfeed
