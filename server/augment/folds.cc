#include "server/augment/folds.h"

#include "kernels/base/cancellation.h"

namespace starfeed {
namespace {

// How a field's displacement changes from a pixel to the next, one axis at a time.
class Slopes {
 public:
  Slopes(const SmoothField& field, const Vec3& patch)
      : field_(field), patch_(patch), values_(field.values.begin(), field.values.end()) {}

  void go_to_plane(int z) {
    contract(kZ, z, kValue, values_, plane_[0]);
    contract(kZ, z, kSlope, values_, plane_[1]);
  }
  void go_to_row(int y) {
    contract(kY, y, kValue, plane_[1], row_[kZ]);
    contract(kY, y, kSlope, plane_[0], row_[kY]);
    contract(kY, y, kValue, plane_[0], row_[kX]);
  }
  // To [component][axis].
  void add(int x, Matrix& slopes) const {
    for (int point = 0; point < field_.points[kX]; ++point) {
      const double value = weight(kX, x, kValue, point);
      const Vector shares{value, value, weight(kX, x, kSlope, point)};
      for (int axis = 0; axis < 3; ++axis) {
        for (int i = 0; i < 3; ++i) slopes[i][axis] += shares[axis] * row_[axis][3 * point + i];
      }
    }
  }

 private:
  enum Kind { kValue, kSlope };

  double weight(int axis, int pixel, Kind kind, int point) const {
    const float* weights = &field_.weights[axis][size_t{1} * point * patch_[axis]];
    if (kind == kValue) return weights[pixel];
    const int next = std::min(pixel + 1, patch_[axis] - 1);
    return weights[next] - weights[std::max(next - 1, 0)];
  }

  void contract(int axis, int pixel, Kind kind, const std::vector<double>& from,
                std::vector<double>& to) const {
    to.assign(from.size() / field_.points[axis], 0);
    for (int point = 0; point < field_.points[axis]; ++point) {
      const double share = weight(axis, pixel, kind, point);
      for (size_t i = 0; i < to.size(); ++i) to[i] += share * from[point * to.size() + i];
    }
  }

  const SmoothField& field_;
  const Vec3 patch_;
  std::vector<double> values_;
  std::array<std::vector<double>, 2> plane_;  // The values, and the slopes along Z.
  std::array<std::vector<double>, 3> row_;    // For the slope along each axis.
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

// Calls go_on(the displacements' slopes at a tested pixel) until that is false.
template <class GoOn>
bool all_slopes(const Vec3& patch, const Warp& warp, int per_gap, const GoOn& go_on) {
  std::array<std::vector<int>, 3> pixels;
  for (int axis = 0; axis < 3; ++axis)
    pixels[axis] = pixels_to_test(warp, axis, patch[axis], per_gap);
  std::vector<Slopes> fields;
  fields.reserve(warp.displacements.size());
  for (const SmoothField& field : warp.displacements) fields.emplace_back(field, patch);
  for (const int z : pixels[kZ]) {
    for (Slopes& field : fields) field.go_to_plane(z);
    for (const int y : pixels[kY]) {
      throw_if_cancelled();
      for (Slopes& field : fields) field.go_to_row(y);
      for (const int x : pixels[kX]) {
        Matrix slopes{};
        for (const Slopes& field : fields) field.add(x, slopes);
        if (!go_on(slopes)) return false;
      }
    }
  }
  return true;
}

// What a pixel covers of the source, against what it would without displacements. It is negative
// in a fold.
double area_of(Matrix slopes, double strength, const Warp& warp) {
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) slopes[i][j] = warp.matrix[i][j] + strength * slopes[i][j];
  }
  return determinant(slopes) / determinant(warp.matrix);
}

// Each leaves room for what lies between the pixels that it tests.
struct Test {
  int per_gap;
  double least_area;
};
constexpr Test kCoarse{2, 0.4};
constexpr Test kFine{8, 0.05};

}  // namespace

bool may_fold(const Vec3& patch, const Warp& warp) {
  const auto passes = [&](const Test& test) {
    return all_slopes(patch, warp, test.per_gap, [&](const Matrix& slopes) {
      return area_of(slopes, 1, warp) >= test.least_area;
    });
  };
  return !warp.displacements.empty() && !passes(kCoarse) && !passes(kFine);
}

void prevent_folds(const Vec3& patch, Warp& warp) {
  if (!may_fold(patch, warp)) return;
  double strength = 1;
  for (double before = 0; strength != before;) {
    before = strength;
    all_slopes(patch, warp, kFine.per_gap, [&](const Matrix& slopes) {
      while (strength > 1e-9 && area_of(slopes, strength, warp) < kFine.least_area)
        strength *= 0.97;
      return true;
    });
  }
  for (SmoothField& field : warp.displacements) {
    for (float& value : field.values) value *= static_cast<float>(strength);
  }
}

}  // namespace starfeed
