#include "server/loading/mask_warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "server/common/errors.h"
#include "server/loading/axes.h"

namespace starfeed {
namespace {

using Runs = Buffer<Run>;
using Pieces = std::span<const Component>;

// The pieces that are larger than specks.
int64_t count_solid(const Runs& runs, Pieces pieces) {
  return std::ranges::count_if(pieces,
                               [&](const Component& piece) { return pixels_in(piece, runs) > 4; });
}

// Interpolation leaves each object a rim of specks, whose values lie between its id and the next.
bool looks_interpolated(const Runs& runs, Pieces pieces) {
  const int64_t others = count_solid(runs, pieces);
  const int64_t specks = std::ssize(pieces) - others;
  return others > 0 && specks >= std::max<int64_t>(10, 2 * others);
}

// As in Pascal VOC, where it marks rims and unclear objects.
bool looks_like_void(const Mask& mask, Pieces pieces) {
  const auto is_255 = [&](const Component& piece) { return mask.ids[piece.label] == UINT8_MAX; };
  return mask.object_count() > 2 && std::ranges::count_if(pieces, is_255) > 3 &&
         std::ranges::count_if(mask.ids, [](int64_t id) { return id > 200; }) == 1;
}

// Planes that were labelled one by one each count from 1, and so an id is in many pieces.
bool looks_planar(const Mask& mask, const Runs& runs, Pieces pieces) {
  int planes = 0;
  int restarts = 0;
  std::vector<int> latest_plane(mask.ids.size(), -1);  // By code.
  for (auto run = runs.begin(); run != runs.end();) {
    int64_t ids = 0;
    int64_t highest = 0;
    for (const int z = run->z; run != runs.end() && run->z == z; ++run) {
      ids += std::exchange(latest_plane[run->label], z) != z ? 1 : 0;
      highest = std::max(highest, mask.ids[run->label]);
    }
    if (ids < 2) continue;
    ++planes;
    restarts += highest == ids ? 1 : 0;
  }
  return planes >= 3 && restarts >= 0.9 * planes &&
         static_cast<double>(pieces.size()) > 1.5 * mask.object_count();
}

// Where Y and X are equally long, the shapes cannot tell. Objects are then brighter or darker than
// the background only after a swap.
bool looks_transposed(const Mask& mask, const Pixels& pixels) {
  const Vec3& shape = mask.shape;
  if (shape[kY] != shape[kX] || shape[kX] < 32 || pixels.is_remote) return false;
  struct Sums {
    double count = 0;
    double values = 0;
  };
  std::array<Sums, 2> inside{};  // As it is, and swapped.
  Sums all;
  double squares = 0;
  const Vec3 step = ceil_div(shape, {8, 64, 64});
  for (int z = 0; z < shape[kZ]; z += step[kZ]) {
    for (int y = 0; y < shape[kY]; y += step[kY]) {
      for (int x = 0; x < shape[kX]; x += step[kX]) {
        const int64_t here = flat_index(shape, z, y, x);
        const double value = std::visit(
            [&](const auto& v) {
              return static_cast<double>(v[here * pixels.normalization.size()]);
            },
            pixels.values);
        all = {all.count + 1, all.values + value};
        squares += value * value;
        for (const int swapped : {0, 1}) {
          const int64_t there = swapped != 0 ? flat_index(shape, z, x, y) : here;
          if (std::visit([&](const auto& codes) { return codes[there] == 0; }, mask.codes))
            continue;
          inside[swapped] = {inside[swapped].count + 1, inside[swapped].values + value};
        }
      }
    }
  }
  const auto correlation = [&](const Sums& sums) {
    return std::abs(all.count * sums.values - sums.count * all.values) /
           std::sqrt(sums.count * (all.count - sums.count) *
                     (all.count * squares - all.values * all.values));
  };
  return correlation(inside[1]) > 0.2 + 2 * correlation(inside[0]);
}

// The code that covers most of a mask without any background.
std::optional<int32_t> find_false_background(const Mask& mask, const Runs& runs) {
  std::vector<int64_t> areas(mask.ids.size());
  int64_t covered = 0;
  for (const Run& run : runs) {
    areas[run.label] += run.end - run.begin;
    covered += run.end - run.begin;
  }
  const auto largest = std::ranges::max_element(areas);
  if (covered < volume(mask.shape) || 2 * *largest <= covered) return std::nullopt;
  return largest - areas.begin();
}

// A piece that lies as a background does: from side to side, and along most of the planes' edge.
const Component* find_surrounding(const Vec3& shape, const Runs& runs, Pieces pieces) {
  const int64_t edge = int64_t{2} * shape[kZ] * (shape[kY] + shape[kX]);
  for (const Component& piece : pieces) {
    if (piece.box.shape() != shape) continue;
    int64_t held = 0;
    for (const uint32_t i : piece.runs) {
      const Run& run = runs[i];
      held += (run.begin == 0 ? 1 : 0) + (run.end == shape[kX] ? 1 : 0);
      if (run.y == 0 || run.y + 1 == shape[kY]) held += run.end - run.begin;
    }
    if (2 * held > edge) return &piece;
  }
  return nullptr;
}

// Where objects in different channels overlap, the colour is their sum, and lies beside theirs.
bool looks_like_layers(const Mask& mask, const Runs& runs, int bits) {
  const auto is_part_of = [&](int64_t part, int64_t whole) {
    for (int shift = 0; shift < 3 * bits; shift += bits) {
      const int64_t channel = ((int64_t{1} << bits) - 1) << shift;
      if ((part & channel) != 0 && (part & channel) != (whole & channel)) return false;
    }
    return part != whole;
  };
  std::set<int64_t> sums;
  for (size_t i = 1; i < runs.size(); ++i) {
    const Run& left = runs[i - 1];
    if (left.z != runs[i].z || left.y != runs[i].y || left.end != runs[i].begin) continue;
    const auto [low, high] = std::minmax(mask.ids[left.label], mask.ids[runs[i].label]);
    if (is_part_of(low, high)) sums.insert(high);
  }
  const auto mixed = std::count_if(mask.ids.begin(), mask.ids.end(), [&](int64_t id) {
    const int64_t level = int64_t{1} << bits;
    return (id % level != 0) + (id / level % level != 0) + (id / level / level != 0) > 1;
  });
  return !sums.empty() && 2 * std::ssize(sums) > mixed;
}

// How many fewer objects there are if all values count as one.
int64_t count_merged(const Vec3& shape, Runs runs, int64_t solid_pieces) {
  for (Run& run : runs) run.label = 1;
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, shape);
  return solid_pieces - count_solid(runs, pieces);
}

}  // namespace

bool has_many_pieces(const Mask& mask) {
  const Runs runs = mask.runs();
  return count_solid(runs, ComponentFinder().connected(runs, mask.shape)) >
         int64_t{2} * mask.object_count();
}

bool looks_binary(const Mask& mask) {
  if (mask.object_count() != 1) return false;
  const Runs runs = mask.runs();
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  if (find_surrounding(mask.shape, runs, pieces) != nullptr) return false;  // It looks inverted.
  const bool is_usual = mask.ids[1] == 1 || mask.ids[1] == UINT8_MAX;
  return (is_usual ? std::ssize(pieces) : count_solid(runs, pieces)) > 1;
}

void settle_doubts(std::span<std::vector<SourceImage>* const> files, Problems& problems) {
  const auto has_doubt = [](const SourceImage& frame) { return !frame.doubt.empty(); };
  int64_t balance = 0;
  for (const std::vector<SourceImage>* frames : files) {
    for (const SourceImage& frame : *frames)
      balance += has_doubt(frame) ? 1 : frame.mask.object_count() > 0 ? -1 : 0;
  }
  for (std::vector<SourceImage>* frames : files) {
    const auto first = std::ranges::find_if(*frames, has_doubt);
    if (first == frames->end()) continue;
    if (balance >= 0) {
      problems.report(
          DataError("{}. If the mask is right as it is, set data.mask_kind: {}.", first->doubt,
                    first->mask.object_count() == 1 && first->mask.ids[1] == UINT8_MAX ? "binary"
                                                                                       : "labels"));
      continue;
    }
    const int64_t count = std::ranges::count_if(*frames, has_doubt);
    // A key for all masks would spoil the others.
    first->warnings.push_back(
        first->doubt.substr(0, first->doubt.find(". If ")) +
        (count > 1 ? fmt::format(". {} such frames are left out", count) : ". It is left out"));
    for (SourceImage& frame : *frames) frame.is_left_out = has_doubt(frame);
  }
}

void MaskJudge::doubt(const std::string& name, std::string_view text, bool is_settled) {
  const bool is_open = !is_settled && options_.mask_kind == MaskKind::kAuto && doubt_.empty();
  (is_open ? doubt_ : warnings_.emplace_back()) = fmt::format("{} {}", name, text);
}

void MaskJudge::judge_values(const std::string& name, const Mask& mask) {
  const bool is_binary = options_.mask_kind == MaskKind::kBinary;
  if (mask.object_count() < 2 || (colour_bits_ == 0 && !is_binary)) return;
  Runs runs = mask.runs();
  if (colour_bits_ > 0 && looks_like_layers(mask, runs, colour_bits_)) {
    doubt(name,
          fmt::format("is read as colours, but its channels look like objects that overlap: merge "
                      "them into one label image. If they are colours, set data.mask_axes: {}",
                      axes_));
  }
  if (!is_binary || find_false_background(mask, runs)) return;
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  if (looks_interpolated(runs, pieces)) return;
  const int64_t solid = count_solid(runs, pieces);
  const int64_t merged = count_merged(mask.shape, std::move(runs), solid);
  if (20 * merged > solid) {
    doubt(name,
          fmt::format("has touching objects of different values, and loses {} of its {} as binary: "
                      "set data.mask_kind: pieces",
                      merged, solid),
          true);
  }
}

std::string MaskJudge::judge_objects(const std::string& name, const Mask& mask,
                                     const Pixels& pixels) {
  const Runs runs = mask.runs();
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  const MaskKind kind = options_.mask_kind;
  const int32_t ids = mask.object_count();
  const Component* surrounding = find_surrounding(mask.shape, runs, pieces);
  // Each of these would set off the later ones too, whose remedies would then be wrong.
  if (const std::optional<int32_t> code = find_false_background(mask, runs)) {
    doubt(name,
          fmt::format("has no background, and one id covers {} of it: background must be 0, or "
                      "black. If all masks are so, set data.background: {}",
                      ids == 1 ? "all" : "most", mask.ids[*code]),
          ids == 1);
  } else if (surrounding != nullptr &&
             (ids == 1 || kind == MaskKind::kBinary || kind == MaskKind::kInverted)) {
    doubt(name, fmt::format("looks inverted, as one object surrounds all the rest: invert it. If "
                            "the objects are {}0 in all masks, set data.mask_kind: {}",
                            kind == MaskKind::kInverted ? "not " : "",
                            kind == MaskKind::kInverted ? "binary" : "inverted"));
  } else if (surrounding != nullptr) {
    doubt(name, fmt::format("has an object, id {}, that surrounds all the rest: background must be "
                            "0, or black, and the objects must count from 1",
                            mask.ids[surrounding->label]));
  } else if (looks_like_void(mask, pieces)) {
    doubt(name,
          "has the value 255 in many places, far above its other ids: save that as -1. If it marks "
          "what to ignore in all masks, set data.ignore_label: 255");
  } else if (looks_interpolated(runs, pieces)) {
    doubt(
        name,
        "looks interpolated, with thin rims of other ids: resize masks by nearest neighbour only");
  } else if (looks_planar(mask, runs, pieces)) {
    doubt(name,
          "looks labelled plane by plane, with ids that restart in each: link them in 3D, or give "
          "patch_size two numbers");
  } else if (const int64_t solid = count_solid(runs, pieces); solid > int64_t{2} * ids) {
    doubt(name,
          fmt::format("has only {} in {} pieces: if each piece is an object, set data.mask_kind: "
                      "pieces. If the values are classes, also point data.classes at the masks",
                      count_of(ids, "id"), solid));
  }
  if (looks_transposed(mask, pixels)) {
    doubt(name,
          fmt::format("looks transposed, as it fits its image better with Y and X swapped: save it "
                      "in the image's order. If all masks are so, set data.mask_axes: {}",
                      with_swapped(axes_, 'Y', 'X')),
          !options_.mask_axes.empty());
  }
  // A tiny mask has too little to tell by.
  if (volume(mask.shape) < 256 && !doubt_.empty()) warnings_.push_back(std::exchange(doubt_, {}));
  return std::exchange(doubt_, {});
}

}  // namespace starfeed
