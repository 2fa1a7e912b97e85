#include "server/data/guesses.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/cpu/pieces.h"

namespace starfeed {
namespace {

using Runs = Buffer<cpu::Run>;
using Pieces = std::span<const cpu::Piece>;

// Interpolation leaves each object a rim of specks, whose values lie between its id and the next.
bool looks_interpolated(const Runs& runs, Pieces pieces) {
  const auto specks = std::count_if(pieces.begin(), pieces.end(), [&](const cpu::Piece& piece) {
    int64_t pixels = 0;
    for (const uint32_t i : piece.runs) pixels += runs[i].end - runs[i].begin;
    return pixels <= 4;
  });
  const auto others = std::ssize(pieces) - specks;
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
  for (const cpu::Run& run : runs) {
    areas[run.label] += run.end - run.begin;
    covered += run.end - run.begin;
  }
  return mask.object_count() > 1 && covered == volume(mask.shape) &&
         2 * *std::max_element(areas.begin(), areas.end()) > covered;
}

}  // namespace

std::vector<std::string> guess_faults(const std::string& file, const Mask& mask,
                                      const Pixels& pixels) {
  const Runs runs = mask.runs();
  cpu::PieceFinder finder;
  const Pieces pieces = finder.connected(runs, mask.shape);
  std::vector<std::string> warnings;
  const auto warn = [&](bool applies, std::string_view text) {
    if (applies) warnings.push_back(fmt::format("{} {}", file, text));
  };
  warn(mask.object_count() == 1 && pieces.size() > 1,
       fmt::format("{}, with one value in {} pieces, and is taken as one object: if each is an "
                   "object, set data.mask_kind: binary",
                   kLooksBinary, pieces.size()));
  warn(looks_interpolated(runs, pieces),
       "looks interpolated, with thin rims of other ids: resize masks by nearest neighbour only");
  warn(looks_planar(mask, runs, pieces),
       "looks labelled plane by plane, with ids that restart in each: link them in 3D, or give "
       "patch_size two numbers");
  warn(looks_transposed(mask, pixels),
       "looks transposed, as it fits its image better with Y and X swapped: check it with "
       "`starfeed preview`, and set data.mask_axes, e.g. to XY");
  warn(lacks_background(mask, runs),
       "has no background, and one id covers most of it: background must be 0, or black");
  return warnings;
}

}  // namespace starfeed
