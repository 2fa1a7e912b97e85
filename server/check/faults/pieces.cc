#include "server/check/faults/pieces.h"

#include <cmath>
#include <map>

namespace starfeed {
namespace {

struct Piece {
  Box box;
  Vec3 pixel;
  int64_t area;
};

// The edge of an image cuts objects into specks and pieces, through nobody's fault.
bool touches_edge(const Box& box, const Vec3& shape) {
  for (int axis = shape[kZ] > 1 ? 0 : 1; axis < 3; ++axis) {
    if (box.lo[axis] == 0 || box.hi[axis] == shape[axis]) return true;
  }
  return false;
}

int gap_between(const Box& a, const Box& b) {
  const Vec3 overlap = a.intersect(b).shape();
  return -*std::min_element(overlap.begin(), overlap.end());
}

}  // namespace

PieceFaults find_piece_faults(const Crop& crop, std::span<const Run> runs, int64_t object_pixels) {
  constexpr int kManyPieces = 4;
  std::map<int32_t, std::vector<Piece>> by_label;
  ComponentFinder finder;
  for (const Component& each : finder.connected(runs, crop.shape)) {
    const Run& first = runs[each.runs[0]];
    by_label[each.label].push_back(
        {each.box, {first.z, first.y, first.begin}, pixels_in(each, runs)});
  }
  const int64_t speck = std::min(object_pixels / 12, std::max<int64_t>(object_pixels / 100, 4));
  // A thin process that has broken off lies within this of its cell.
  const double reach = std::pow(object_pixels, crop.shape[kZ] > 1 ? 1.0 / 3 : 0.5);

  PieceFaults faults;
  for (const auto& entry : by_label) {
    const auto add = [&](Slips& slips, const Piece& piece) {
      if (slips.count++ > 0) return;
      slips.label = entry.first;
      for (int axis = 0; axis < 3; ++axis)
        slips.pixel[axis] = crop.box.lo[axis] + piece.pixel[axis];
    };
    const Piece& body = *std::ranges::max_element(entry.second, {}, &Piece::area);
    const Piece* detached = nullptr;
    int solid = 0;
    for (const Piece& piece : entry.second) {
      const bool is_cut = touches_edge(piece.box, crop.shape);
      const int gap = gap_between(piece.box, body.box);
      if (piece.area <= speck) {
        if (!is_cut && (body.area <= speck || gap > reach)) add(faults.strays, piece);
        continue;
      }
      const bool may_join_outside = is_cut && touches_edge(body.box, crop.shape);
      solid += may_join_outside ? 0 : 1;
      if (gap > (may_join_outside ? 3 : 1) * reach || solid == kManyPieces) detached = &piece;
    }
    if (detached != nullptr) add(faults.split_objects, *detached);
  }
  return faults;
}

}  // namespace starfeed
