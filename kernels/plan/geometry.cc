#include "kernels/plan/geometry.h"

#include <cmath>

namespace starfeed {
namespace {

double cofactor(const Matrix& matrix, int row, int column) {
  const Vector& next = matrix[(row + 1) % 3];
  const Vector& last = matrix[(row + 2) % 3];
  return next[(column + 1) % 3] * last[(column + 2) % 3] -
         next[(column + 2) % 3] * last[(column + 1) % 3];
}

}  // namespace

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Vector cross(const Vector& a, const Vector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Vector unit(Vector vector) {
  const double length = std::sqrt(dot(vector, vector));
  for (double& part : vector) part /= length;
  return vector;
}

Vector operator*(const Matrix& matrix, const Vector& vector) {
  Vector product{};
  for (int row = 0; row < 3; ++row) {
    for (int i = 0; i < 3; ++i) product[row] += matrix[row][i] * vector[i];
  }
  return product;
}

Matrix operator*(const Matrix& left, const Matrix& right) {
  Matrix product{};
  for (int column = 0; column < 3; ++column) {
    const Vector image = left * Vector{right[0][column], right[1][column], right[2][column]};
    for (int row = 0; row < 3; ++row) product[row][column] = image[row];
  }
  return product;
}

double determinant(const Matrix& matrix) {
  return matrix[0][0] * cofactor(matrix, 0, 0) + matrix[0][1] * cofactor(matrix, 0, 1) +
         matrix[0][2] * cofactor(matrix, 0, 2);
}

Matrix inverse(const Matrix& matrix) {
  const double scale = 1 / determinant(matrix);
  Matrix result{};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) result[j][i] = cofactor(matrix, i, j) * scale;
  }
  return result;
}

// Rodrigues' formula.
Matrix rotation(const Vector& axis, double radians) {
  const Matrix cross{{{0, -axis[2], axis[1]}, {axis[2], 0, -axis[0]}, {-axis[1], axis[0], 0}}};
  const Matrix twice = cross * cross;
  Matrix result = kIdentity;
  for (int row = 0; row < 3; ++row) {
    for (int i = 0; i < 3; ++i) {
      result[row][i] += std::sin(radians) * cross[row][i] + (1 - std::cos(radians)) * twice[row][i];
    }
  }
  return result;
}

// `first` is taken off before anything rounds, so that a region gives what its image would.
double Geometry::centre(const Vec3& patch, int axis, int first) const {
  const double unshifted = origin[axis] - first + (window_shape(patch)[axis] - 1) / 2.0;
  return warp ? unshifted + warp->shift[axis] : unshifted;
}

double Geometry::reach(const Vec3& patch, int axis) const {
  if (!warp) return (window_shape(patch)[axis] - 1) / 2.0;
  double sum = 1;  // For rounding.
  for (int from = 0; from < 3; ++from) {
    sum += std::abs(warp->matrix[axis][from]) * (patch[from] - 1) / 2;
  }
  for (const SmoothField& field : warp->displacements) sum += field.bound(axis);
  float farthest_tap = 0;
  for (const Warp::Tap& tap : warp->taps)
    farthest_tap = std::max(farthest_tap, std::abs(tap[axis]));
  return sum + farthest_tap;
}

Box Geometry::footprint(const Vec3& patch, const Vec3& source_shape) const {
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    const double last = source_shape[axis] - 1;
    const double low = std::floor(centre(patch, axis) - reach(patch, axis));
    const double high = std::ceil(centre(patch, axis) + reach(patch, axis));
    box.lo[axis] = static_cast<int>(std::clamp(std::min(low, 2 * last - high), 0.0, last));
    box.hi[axis] = static_cast<int>(std::clamp(std::max(high, -low), 0.0, last)) + 1;
  }
  return box;
}

Geometry::Rows Geometry::rows(const Vec3& patch, const Vec3& first) const {
  // Many steps can multiply up to more than a float holds.
  const auto bounded = [](double value) {
    return static_cast<float>(std::clamp(value, -1e20, 1e20));
  };
  Rows result{};
  for (int axis = 0; axis < 3; ++axis) {
    double start = centre(patch, axis, first[axis]);
    for (int from = 0; from < 3; ++from) {
      result[axis][from] = bounded(warp->matrix[axis][from]);
      start -= warp->matrix[axis][from] * (patch[from] - 1) / 2;
    }
    result[axis][3] = bounded(start);
  }
  return result;
}

}  // namespace starfeed
