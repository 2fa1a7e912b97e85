#include "server/data/holes.h"

#include <algorithm>

#include "kernels/cpu/pieces.h"

namespace starfeed {
namespace {

using cpu::Piece;
using cpu::Run;

// The stretches of a piece's box that are not the piece, row by row.
class Gaps {
 public:
  Gaps(const Piece& piece, const Buffer<Run>& runs) : box_(piece.box) {
    auto next = piece.runs.begin();
    for (int z = box_.lo[kZ]; z < box_.hi[kZ]; ++z) {
      for (int y = box_.lo[kY]; y < box_.hi[kY]; ++y) {
        row_start_.push_back(gaps_.size());
        int x = box_.lo[kX];
        for (; next != piece.runs.end() && runs[*next].z == z && runs[*next].y == y; ++next) {
          if (runs[*next].begin > x) gaps_.push_back({z, y, x, runs[*next].begin, piece.label});
          x = runs[*next].end;
        }
        if (x < box_.hi[kX]) gaps_.push_back({z, y, x, box_.hi[kX], piece.label});
      }
    }
    row_start_.push_back(gaps_.size());
  }

  // Those with no way out of the box from face to face.
  Buffer<Run> enclosed(int dimensions) const {
    std::vector<bool> open(gaps_.size());
    std::vector<size_t> pending;
    const auto reach = [&](size_t gap) {
      if (!open[gap]) pending.push_back(gap);
      open[gap] = true;
    };
    for (size_t i = 0; i < gaps_.size(); ++i) {
      const Box gap = gaps_[i].box();
      for (int axis = 3 - dimensions; axis < 3; ++axis) {
        if (gap.lo[axis] == box_.lo[axis] || gap.hi[axis] == box_.hi[axis]) reach(i);
      }
    }
    while (!pending.empty()) {
      const Run gap = gaps_[pending.back()];
      pending.pop_back();
      for (const auto& [dz, dy] : {std::pair(0, -1), {0, 1}, {-1, 0}, {1, 0}}) {
        for_each_overlap({gap.z + dz, gap.y + dy, gap.begin, gap.end, 0}, reach);
      }
    }
    Buffer<Run> holes;
    for (size_t i = 0; i < gaps_.size(); ++i) {
      if (!open[i]) holes.push_back(gaps_[i]);
    }
    return holes;
  }

 private:
  template <class Visit>
  void for_each_overlap(const Run& run, const Visit& visit) const {
    if (box_.intersect(run.box()).empty()) return;
    const int64_t row = int64_t{run.z - box_.lo[kZ]} * box_.shape()[kY] + run.y - box_.lo[kY];
    const Run* end = gaps_.data() + row_start_[row + 1];
    for (const Run* gap = std::partition_point(gaps_.data() + row_start_[row], end,
                                               [&](const Run& g) { return g.end <= run.begin; });
         gap != end && gap->begin < run.end; ++gap) {
      visit(gap - gaps_.data());
    }
  }

  Box box_;
  Buffer<Run> gaps_;
  Buffer<size_t> row_start_;
};

// A hole lies between two runs of one row.
bool may_have_holes(const Piece& piece, const Buffer<Run>& runs) {
  return std::adjacent_find(piece.runs.begin(), piece.runs.end(), [&](uint32_t a, uint32_t b) {
           return runs[a].z == runs[b].z && runs[a].y == runs[b].y;
         }) != piece.runs.end();
}

}  // namespace

void fill_holes(Mask& mask, int dimensions) {
  const Buffer<Run> runs = mask.runs();
  cpu::PieceFinder finder;
  const std::span<const Piece> pieces = finder.connected(runs, mask.shape);
  // A piece inside another starts later in raster order, so going backwards puts it first.
  for (auto piece = pieces.rbegin(); piece != pieces.rend(); ++piece) {
    if (!may_have_holes(*piece, runs)) continue;
    for (const Run& hole : Gaps(*piece, runs).enclosed(dimensions)) {
      std::visit(
          [&]<class Code>(Buffer<Code>& codes) {
            Code* row = &codes[flat_index(mask.shape, hole.z, hole.y, 0)];
            std::replace(row + hole.begin, row + hole.end, Code{0}, static_cast<Code>(hole.label));
          },
          mask.codes);
    }
  }
}

}  // namespace starfeed
