#include "server/augment/folds.h"

#include <span>

#include "kernels/base/cancellation.h"

namespace starfeed {
namespace {

// Of the displacements at the tested pixels of a row, as [component][axis][pixel].
using RowSlopes = std::array<std::array<std::vector<float>, 3>, 3>;

// How a field's displacement changes from a pixel to the next, one axis at a time.
class Slopes {
 public:
  Slopes(const SmoothField& field, const Vec3& patch, std::span<const int> columns)
      : field_(field), patch_(patch) {
    for (const Kind kind : {kValue, kSlope}) {
      for (int point = 0; point < field.points[kX]; ++point) {
        for (const int x : columns) across_[kind].push_back(weight(kX, x, kind, point));
      }
    }
  }

  void go_to_plane(int z) {
    contract(kZ, z, kValue, field_.values, plane_[0]);
    contract(kZ, z, kSlope, field_.values, plane_[1]);
  }
  void go_to_row(int y) {
    contract(kY, y, kValue, plane_[1], row_[kZ]);
    contract(kY, y, kSlope, plane_[0], row_[kY]);
    contract(kY, y, kValue, plane_[0], row_[kX]);
  }
  void add_row(RowSlopes& slopes) const {
    for (int axis = 0; axis < 3; ++axis) {
      for (int i = 0; i < 3; ++i) {
        std::vector<float>& sums = slopes[i][axis];
        const float* shares = across_[axis == kX ? kSlope : kValue].data();
        for (int point = 0; point < field_.points[kX]; ++point, shares += sums.size()) {
          const float value = row_[axis][3 * point + i];
          for (size_t x = 0; x < sums.size(); ++x) sums[x] += shares[x] * value;
        }
      }
    }
  }

 private:
  enum Kind { kValue, kSlope };

  float weight(int axis, int pixel, Kind kind, int point) const {
    const float* weights = &field_.weights[axis][size_t{1} * point * patch_[axis]];
    if (kind == kValue) return weights[pixel];
    const int next = std::min(pixel + 1, patch_[axis] - 1);
    return weights[next] - weights[std::max(next - 1, 0)];
  }

  void contract(int axis, int pixel, Kind kind, const std::vector<float>& from,
                std::vector<float>& to) const {
    to.assign(from.size() / field_.points[axis], 0);
    for (int point = 0; point < field_.points[axis]; ++point) {
      const float share = weight(axis, pixel, kind, point);
      for (size_t i = 0; i < to.size(); ++i) to[i] += share * from[point * to.size() + i];
    }
  }

  const SmoothField& field_;
  const Vec3 patch_;
  std::array<std::vector<float>, 2> across_;  // By Kind: [point][tested pixel].
  std::array<std::vector<float>, 2> plane_;   // The values, and the slopes along Z.
  std::array<std::vector<float>, 3> row_;     // For the slope along each axis.
};

// So many for each gap between two control points, or all.
std::vector<int> pixels_to_test(const Warp& warp, int axis, int length, int per_gap) {
  int gaps = 1;
  for (const SmoothField& field : warp.displacements) gaps = std::max(gaps, field.points[axis] - 1);
  const int steps = std::min(length - 1, per_gap * gaps);
  std::vector<int> pixels{0};
  for (int i = 1; i <= steps; ++i) pixels.push_back(i * (length - 1) / steps);
  return pixels;
}

// Calls go_on(the displacements' slopes in a tested row) until that is false.
template <class GoOn>
bool all_slopes(const Vec3& patch, const Warp& warp, int per_gap, const GoOn& go_on) {
  std::array<std::vector<int>, 3> pixels;
  for (int axis = 0; axis < 3; ++axis)
    pixels[axis] = pixels_to_test(warp, axis, patch[axis], per_gap);
  std::vector<Slopes> fields;
  fields.reserve(warp.displacements.size());
  for (const SmoothField& field : warp.displacements) fields.emplace_back(field, patch, pixels[kX]);
  RowSlopes slopes;
  for (const int z : pixels[kZ]) {
    for (Slopes& field : fields) field.go_to_plane(z);
    for (const int y : pixels[kY]) {
      throw_if_cancelled();
      for (auto& component : slopes) {
        for (std::vector<float>& along : component) along.assign(pixels[kX].size(), 0);
      }
      for (Slopes& field : fields) {
        field.go_to_row(y);
        field.add_row(slopes);
      }
      if (!go_on(slopes)) return false;
    }
  }
  return true;
}

// Whether each pixel covers at least that share of what it would cover of the source without
// displacements. The share is negative in a fold.
bool covers(const RowSlopes& slopes, float strength, const Warp& warp, double least) {
  const auto scale = static_cast<float>(1 / (least * determinant(warp.matrix)));
  std::array<std::array<float, 3>, 3> matrix{};
  for (int i = 0; i < 3; ++i) std::ranges::copy(warp.matrix[i], matrix[i].begin());
  int misses = 0;
  for (size_t x = 0; x < slopes[0][0].size(); ++x) {
    const auto at = [&](int i, int j) { return matrix[i][j] + strength * slopes[i][j][x]; };
    const auto minor = [&](int j, int k) { return at(1, j) * at(2, k) - at(1, k) * at(2, j); };
    const float area = at(0, 0) * minor(1, 2) - at(0, 1) * minor(0, 2) + at(0, 2) * minor(0, 1);
    misses += area * scale >= 1 ? 0 : 1;
  }
  return misses == 0;
}

// Each leaves room for what lies between the pixels that it tests.
struct Test {
  int per_gap;
  double least_area;
};
constexpr Test kCoarse{2, 0.4};
constexpr Test kFine{8, 0.05};

bool passes(const Vec3& patch, const Warp& warp, const Test& test) {
  return warp.displacements.empty() ||
         all_slopes(patch, warp, test.per_gap, [&](const RowSlopes& slopes) {
           return covers(slopes, 1, warp, test.least_area);
         });
}

}  // namespace

bool may_fold(const Vec3& patch, const Warp& warp) {
  return !passes(patch, warp, kCoarse) && !passes(patch, warp, kFine);
}

void prevent_folds(const Vec3& patch, Warp& warp) {
  if (passes(patch, warp, kCoarse)) return;
  float strength = 1;
  // A row may fold at a lower strength too, so it goes round until it is back at the last change.
  int64_t last_change = -1;
  for (bool is_done = false; !is_done;) {
    int64_t row = 0;
    is_done = !all_slopes(patch, warp, kFine.per_gap, [&](const RowSlopes& slopes) {
      if (++row == last_change) return false;
      for (; strength > 1e-9F && !covers(slopes, strength, warp, kFine.least_area);
           last_change = row)
        strength *= 0.97F;
      return true;
    });
    if (last_change < 0) return;
  }
  for (SmoothField& field : warp.displacements) {
    for (float& value : field.values) value *= strength;
  }
}

}  // namespace starfeed
