#include "server/check/faults/unlabelled.h"

#include <cmath>
#include "server/common/quantile.h"

namespace starfeed {
namespace {

constexpr int kBlocks = 6;  // Along each axis. A part is made of whole ones.
// Debris and faint objects lie among the labelled ones, so each of those outweighs this many.
constexpr double kLabelledWeight = 4;
constexpr double kLeastObjects = 1.5;
constexpr double kLeastShare = 0.15;

template <class Test>
std::optional<float> median_where(const TileValues& values, const Test& test) {
  constexpr size_t kEnough = 256;
  TileValues chosen;
  for (size_t i = 0; i < values.size(); ++i) {
    if (test(i)) chosen.push_back(values[i]);
  }
  if (chosen.empty()) return std::nullopt;
  const size_t step = std::max<size_t>(chosen.size() / kEnough, 1) | 1;
  for (size_t i = 0; i * step < chosen.size(); ++i) chosen[i] = chosen[i * step];
  chosen.resize(ceil_div(chosen.size(), step));
  return quantile_of(std::move(chosen), 0.5);
}

// The box with the greatest sum, and that sum.
std::pair<Box, double> heaviest_box(const std::vector<double>& weights, const Vec3& shape) {
  std::vector<Box> boxes;
  for_each_pixel({{}, shape}, [&](const Vec3& first) {
    for_each_pixel({first, shape}, [&](const Vec3& last) {
      boxes.push_back({first, {last[kZ] + 1, last[kY] + 1, last[kX] + 1}});
    });
  });
  std::pair<Box, double> best{{}, 0};
  for (const Box& box : boxes) {
    double sum = -1e-6 * static_cast<double>(volume(box.shape()));  // The smallest of equals.
    for_each_pixel(
        box, [&](const Vec3& at) { sum += weights[flat_index(shape, at[kZ], at[kY], at[kX])]; });
    if (sum > best.second) best = {box, sum};
  }
  return best;
}

}  // namespace

std::optional<Box> find_unlabelled(const Tiles& tiles, const TileMask& mask,
                                   const TileValues& prediction, int64_t object_pixels) {
  const auto is_object = [&](size_t i) { return mask.objects[i] > 0.5; };
  const auto inside = median_where(prediction, is_object);
  const auto outside =
      median_where(prediction, [&](size_t i) { return mask.objects[i] + mask.ignored[i] == 0; });
  if (!inside || !outside || *inside <= *outside) return std::nullopt;
  const auto likeness = [&](size_t i) { return (prediction[i] - *outside) / (*inside - *outside); };

  const Vec3& shape = tiles.shape();
  const Vec3 blocks{std::min(shape[kZ], kBlocks), kBlocks, kBlocks};
  std::vector<double> weights(volume(blocks));
  const auto weight_at = [&](int z, int y, int x) -> double& {
    return weights[flat_index(blocks, z * blocks[kZ] / shape[kZ], y * kBlocks / shape[kY],
                              x * kBlocks / shape[kX])];
  };
  const TileValues nearby = tiles.blurred(mask.objects, 3);
  std::vector<int32_t> is_candidate(tiles.count());
  double labelled = 0;
  for_each_pixel({{}, shape}, [&](const Vec3& at) {
    const int64_t i = flat_index(shape, at[kZ], at[kY], at[kX]);
    if (likeness(i) < 0.5) return;
    is_candidate[i] = nearby[i] < 1e-4 && mask.ignored[i] == 0 ? 1 : 0;
    if (!is_object(i)) return;
    labelled += 1;
    weight_at(at[kZ], at[kY], at[kX]) -= kLabelledWeight;
  });

  const double object_tiles =
      static_cast<double>(object_pixels) / (tiles.side(kZ) * tiles.side(kY) * tiles.side(kX));
  Buffer<Run> runs;
  find_runs(is_candidate, shape, runs);
  ComponentFinder finder;
  double found = 0;
  for (const Component& blob : finder.connected(runs, shape)) {
    const auto for_each_tile = [&](const auto& visit) {
      for (const uint32_t i : blob.runs) {
        for (int x = runs[i].begin; x < runs[i].end; ++x) visit(runs[i].z, runs[i].y, x);
      }
    };
    double count = 0;
    double sum = 0;
    for_each_tile([&](int z, int y, int x) {
      count += 1;
      sum += likeness(flat_index(shape, z, y, x));
    });
    if (count < object_tiles / 4 || sum < 0.75 * count) continue;
    found += count;
    for_each_tile([&](int z, int y, int x) { weight_at(z, y, x) += 1; });
  }
  const auto is_enough = [&](double count) {
    return count >= kLeastObjects * object_tiles && count >= kLeastShare * (count + labelled);
  };
  if (!is_enough(found)) return std::nullopt;
  auto [part, weight] = heaviest_box(weights, blocks);
  if (!is_enough(weight)) return std::nullopt;
  for (int axis = 0; axis < 3; ++axis) {
    for (int* edge : {&part.lo[axis], &part.hi[axis]})
      *edge = static_cast<int>(std::lround(tiles.side(axis) * shape[axis] * *edge / blocks[axis]));
  }
  return part;
}

}  // namespace starfeed
