#include "server/data/mask_warnings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/labels/components.h"

namespace starfeed {
namespace {

using Runs = Buffer<Run>;
using Pieces = std::span<const Component>;

// The pieces that are larger than specks.
int64_t count_solid(const Runs& runs, Pieces pieces) {
  return std::count_if(pieces.begin(), pieces.end(), [&](const Component& piece) {
    int64_t pixels = 0;
    for (const uint32_t i : piece.runs) pixels += runs[i].end - runs[i].begin;
    return pixels > 4;
  });
}

// Interpolation leaves each object a rim of specks, whose values lie between its id and the next.
bool looks_interpolated(const Runs& runs, Pieces pieces) {
  const int64_t others = count_solid(runs, pieces);
  const int64_t specks = std::ssize(pieces) - others;
  return others > 0 && specks >= std::max<int64_t>(10, 2 * others);
}

// Planes that were labelled one by one each count from 1, and so an id is in many pieces.
bool looks_planar(const Mask& mask, const Runs& runs, Pieces pieces) {
  int planes = 0;
  int restarts = 0;
  for (auto run = runs.begin(); run != runs.end();) {
    std::set<int64_t> ids;
    for (const int z = run->z; run != runs.end() && run->z == z; ++run)
      ids.insert(mask.ids[run->label]);
    if (ids.size() < 2) continue;
    ++planes;
    restarts += *ids.rbegin() == std::ssize(ids) ? 1 : 0;
  }
  return planes >= 3 && restarts >= 0.9 * planes &&
         static_cast<double>(pieces.size()) > 1.5 * mask.object_count();
}

// Where Y and X are equally long, the shapes cannot tell. Objects are then brighter or darker than
// the background only after a swap.
bool looks_transposed(const Mask& mask, const Pixels& pixels) {
  const Vec3& shape = mask.shape;
  if (shape[kY] != shape[kX] || shape[kX] < 32) return false;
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

bool lacks_background(const Mask& mask, const Runs& runs) {
  std::vector<int64_t> areas(mask.ids.size());
  int64_t covered = 0;
  for (const Run& run : runs) {
    areas[run.label] += run.end - run.begin;
    covered += run.end - run.begin;
  }
  return covered == volume(mask.shape) &&
         2 * *std::max_element(areas.begin(), areas.end()) > covered;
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

void warn_of_values(const MaskOrigin& origin, const Mask& mask,
                    std::vector<std::string>& warnings) {
  if (mask.object_count() < 2 || (origin.colour_bits == 0 && origin.kind != MaskKind::kBinary))
    return;
  Runs runs = mask.runs();
  if (origin.colour_bits > 0 && looks_like_layers(mask, runs, origin.colour_bits)) {
    warnings.push_back(fmt::format(
        "{} is read as colours, but its channels look like objects that overlap, and each overlap "
        "is taken as an object: merge them into one label image. If they are colours, set "
        "data.mask_axes: {}",
        origin.file, origin.axes));
  }
  if (origin.kind != MaskKind::kBinary || lacks_background(mask, runs)) return;
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  if (looks_interpolated(runs, pieces)) return;
  const int64_t solid = count_solid(runs, pieces);
  const int64_t merged = count_merged(mask.shape, std::move(runs), solid);
  if (20 * merged > solid) {
    warnings.push_back(fmt::format(
        "{} has touching objects of different values, and loses {} of its {} as binary: set "
        "data.mask_kind: pieces",
        origin.file, merged, solid));
  }
}

void warn_of_objects(const MaskOrigin& origin, const Mask& mask, const Pixels& pixels,
                     std::vector<std::string>& warnings) {
  const Runs runs = mask.runs();
  ComponentFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  const auto warn = [&](std::string_view text) {
    warnings.push_back(fmt::format("{} {}", origin.file, text));
  };
  const int32_t ids = mask.object_count();
  const bool is_two_valued =
      ids == 1 || origin.kind == MaskKind::kBinary || origin.kind == MaskKind::kInverted;
  const Component* surrounding = find_surrounding(mask.shape, runs, pieces);
  // Each of these would set off the later ones too, whose remedies would then be wrong.
  if (lacks_background(mask, runs)) {
    warn(
        fmt::format("has no background, and one id covers {} of it: background must be 0, or black",
                    ids == 1 ? "all" : "most"));
  } else if (surrounding != nullptr && is_two_valued) {
    warn(fmt::format(
        "looks inverted, as one object surrounds all the rest: if the objects are {}0, set "
        "data.mask_kind: {}",
        origin.kind == MaskKind::kInverted ? "not " : "",
        origin.kind == MaskKind::kInverted ? "binary" : "inverted"));
  } else if (surrounding != nullptr) {
    warn(
        fmt::format("has an object, id {}, that surrounds all the rest: background must be 0, or "
                    "black",
                    mask.ids[surrounding->label]));
  } else if (ids == 1 && pieces.size() > 1) {
    warn(
        fmt::format("{}, with one value in {} pieces, and is taken as one object: if each is an "
                    "object, set data.mask_kind: binary",
                    kLooksBinary, pieces.size()));
  } else if (looks_interpolated(runs, pieces)) {
    warn("looks interpolated, with thin rims of other ids: resize masks by nearest neighbour only");
  } else if (looks_planar(mask, runs, pieces)) {
    warn(
        "looks labelled plane by plane, with ids that restart in each: link them in 3D, or give "
        "patch_size two numbers");
  } else if (const int64_t solid = count_solid(runs, pieces); solid > int64_t{2} * ids) {
    warn(fmt::format(
        "has only {} ids in {} pieces, and is taken as {} objects: if each piece is one, set "
        "data.mask_kind: binary, or `pieces` where they touch. If the values are classes, also "
        "point data.classes at the masks",
        ids, solid, ids));
  }
  if (looks_transposed(mask, pixels)) {
    warn(
        fmt::format("looks transposed, as it fits its image better with Y and X swapped: check it "
                    "with `starfeed preview`. If all masks are so, set data.mask_axes: {}",
                    with_swapped(origin.axes, 'Y', 'X')));
  }
}

void confine_remedies(std::span<std::vector<SourceImage>> frames_by_pair) {
  std::vector<std::pair<std::string*, size_t>> remedies;
  int64_t would_change = 0;
  for (std::vector<SourceImage>& frames : frames_by_pair) {
    const size_t before = remedies.size();
    bool has_many_ids = false;
    for (SourceImage& frame : frames) {
      has_many_ids = has_many_ids || frame.mask.object_count() > 1;
      for (std::string& warning : frame.warnings) {
        const size_t at = warning.rfind(", set data.mask_kind: ");
        if (at != std::string::npos) remedies.emplace_back(&warning, at);
      }
    }
    would_change += has_many_ids && remedies.size() == before ? 1 : 0;
  }
  if (would_change < std::ssize(remedies)) return;
  for (const auto& [warning, at] : remedies)
    warning->replace(at, std::string::npos, ", save it again in the way of the other masks");
}

}  // namespace starfeed
