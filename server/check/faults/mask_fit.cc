#include "server/check/faults/mask_fit.h"

#include <cmath>
#include <numeric>

#include "kernels/cpu/opencv.h"

namespace starfeed {
namespace {

constexpr int kBackgroundTiles = 25;

// Makes it orthonormal to the others, or zeros if it adds nothing to them.
void orthonormalise(TileValues& values, std::span<const TileValues> others) {
  const cv::Mat vector(values);
  const double before = cv::norm(vector);
  for (const TileValues& each : others) {
    const cv::Mat other(each);
    cv::scaleAdd(other, -vector.dot(other), vector, vector);
  }
  const double left = cv::norm(vector);
  vector.convertTo(vector, -1, left > 0.01 * before && left > 1e-20 ? 1 / left : 0);
}

double length_of(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

}  // namespace

MaskFit::MaskFit(Tiles tiles, const Crop& crop)
    : tiles_(std::move(tiles)), filters_(tiles_.count()) {
  TileImage image = tiles_.image(crop);
  TileValues magnitude = tiles_.high_passed(image.grey, kBackgroundTiles);
  for (float& value : magnitude) value = std::sqrt(std::abs(value));
  std::vector<TileValues> all;
  const auto add = [&](TileValues values) {
    if (values.empty()) return;
    values = tiles_.high_passed(std::move(values), kBackgroundTiles);
    orthonormalise(values, all);
    for (size_t i = 0; i < values.size(); ++i) filters_[i][all.size()] = values[i];
    all.push_back(std::move(values));
  };
  add(image.grey);
  add(tiles_.blurred(image.grey, 3));
  add(tiles_.blurred(image.grey, 9));
  add(tiles_.blurred(image.texture, 3));
  add(std::move(image.texture));
  add(std::move(magnitude));
  for (TileValues& colour : image.colours) add(std::move(colour));
  for (const double value : all[0]) skewness_ += value * value * value;
  skewness_ *= std::sqrt(tiles_.count());
}

TileValues MaskFit::target_of(const TileMask& mask) const {
  TileValues known(mask.ignored.size());
  for (size_t i = 0; i < known.size(); ++i) known[i] = 1 - mask.ignored[i];
  const TileValues objects_around = tiles_.blurred(mask.objects, kBackgroundTiles);
  const bool knows_all = std::ranges::count(known, 1.0F) == std::ssize(known);
  const TileValues known_around = knows_all ? known : tiles_.blurred(known, kBackgroundTiles);
  TileValues target = mask.objects;
  for (size_t i = 0; i < known.size(); ++i)
    target[i] -= known[i] * objects_around[i] / std::max(known_around[i], 1e-6F);
  const cv::Mat all(target);
  const double length = cv::norm(all);
  all.convertTo(all, -1, length > 0.1 ? 1 / length : 0);
  return target;
}

MaskFit::Weights MaskFit::project(const TileValues& target, const Move& move, int row_step) const {
  const Vec3& shape = tiles_.shape();
  Box overlap;
  Vec3 strides{shape[kY] * shape[kX], shape[kX], 1};
  if (move.transposes) std::swap(strides[kY], strides[kX]);
  int64_t start = 0;
  for (int axis = 0; axis < 3; ++axis) {
    overlap.lo[axis] = std::max(-move.shift[axis], 0);
    overlap.hi[axis] = shape[axis] - std::max(move.shift[axis], 0);
    start += int64_t{strides[axis]} * (move.flips[axis] ? shape[axis] - 1 : move.shift[axis]);
    if (move.flips[axis]) strides[axis] = -strides[axis];
  }
  Weights sums{};
  for (int z = overlap.lo[kZ]; z < overlap.hi[kZ]; ++z) {
    for (int y = overlap.lo[kY] + z % row_step; y < overlap.hi[kY]; y += row_step) {
      const Weights* filters = &filters_[flat_index(shape, z, y, 0)];
      const int64_t row = start + int64_t{z} * strides[kZ] + int64_t{y} * strides[kY];
      for (int64_t x = overlap.lo[kX]; x < overlap.hi[kX]; ++x) {
        const float value = target[row + x * strides[kX]];
        for (size_t k = 0; k < sums.size(); ++k) sums[k] += filters[x][k] * value;
      }
    }
  }
  return sums;
}

double MaskFit::fit(const TileValues& target, const Move& move) const {
  return length_of(project(target, move));
}

Placement MaskFit::best_turn(const TileValues& target) const {
  const Vec3& shape = tiles_.shape();
  const bool is_square = shape[kY] == shape[kX] && tiles_.side(kY) == tiles_.side(kX);
  Placement best;
  const auto attempt = [&](const Move& move) {
    if (const double moved_fit = fit(target, move); moved_fit > best.fit) best = {move, moved_fit};
  };
  for (int bits = 1; bits < (is_square ? 8 : 4); ++bits)
    attempt({{false, (bits & 1) != 0, (bits & 2) != 0}, bits >= 4});
  if (shape[kZ] > 1) attempt({{true, false, false}});
  return best;
}

Placement MaskFit::nearest_shift(const TileValues& target, const Vec3& from) const {
  Placement best{{.shift = from}, fit(target, {.shift = from})};
  for (int steps = 0; steps < 6; ++steps) {
    const Move centre = best.move;
    for (int way = tiles_.shape()[kZ] > 1 ? 0 : 2; way < 6; ++way) {
      Move move = centre;
      move.shift[way / 2] += way % 2 * 2 - 1;
      if (const double moved_fit = fit(target, move); moved_fit > best.fit)
        best = {move, moved_fit};
    }
    if (best.move == centre) break;
  }
  return best;
}

Placement MaskFit::best_shift(const TileValues& target) const {
  constexpr size_t kMostTilesCompared = 1 << 14;
  const auto row_step = static_cast<int>(ceil_div(tiles_.count(), kMostTilesCompared));
  Box steps;  // Of two tiles.
  for (int axis = 0; axis < 3; ++axis) {
    const int reach = std::min(tiles_.shape()[axis] / 6, tiles_.shape()[kZ] > 1 ? 6 : 12);
    steps.lo[axis] = -reach;
    steps.hi[axis] = reach + 1;
  }
  Placement best;
  for_each_pixel(steps, [&](const Vec3& step) {
    const Move move{.shift = {2 * step[kZ], 2 * step[kY], 2 * step[kX]}};
    if (const double moved_fit = length_of(project(target, move, row_step)); moved_fit > best.fit)
      best = {move, moved_fit};
  });
  return nearest_shift(target, best.move.shift);
}

Vec3 MaskFit::shift_in_pixels(const TileValues& target, const Vec3& shift) const {
  Vec3 pixels{};
  const double peak = fit(target, {.shift = shift});
  for (int axis = 0; axis < 3; ++axis) {
    const auto drop = [&](int by) {
      Move move{.shift = shift};
      move.shift[axis] += by;
      return std::max(peak - fit(target, move), 1e-9);
    };
    const double vertex = (drop(-1) - drop(1)) / (2 * (drop(-1) + drop(1)));
    pixels[axis] = static_cast<int>(std::lround((shift[axis] + vertex) * tiles_.side(axis)));
  }
  return pixels;
}

TileValues MaskFit::prediction(const TileValues& target) const {
  const Weights weights = project(target, {});
  TileValues values(filters_.size());
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = std::inner_product(weights.begin(), weights.end(), filters_[i].begin(), 0.0F);
  return values;
}

double MaskFit::contrast(const TileValues& target) const { return project(target, {})[0]; }

}  // namespace starfeed
