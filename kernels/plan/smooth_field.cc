#include "kernels/plan/smooth_field.h"

#include <cmath>

namespace starfeed {
namespace {

// The second derivatives of the natural spline that is 1 at `point` and 0 at the others: a
// tridiagonal system, solved by elimination.
std::vector<double> curvatures(int points, int point) {
  const auto value = [&](int i) { return i == point ? 1.0 : 0.0; };
  std::vector<double> result(points, 0);
  std::vector<double> pivots(points, 0);
  for (int i = 1; i + 1 < points; ++i) {
    pivots[i] = 1 / (4 - pivots[i - 1]);
    result[i] = (6 * (value(i - 1) - 2 * value(i) + value(i + 1)) - result[i - 1]) * pivots[i];
  }
  for (int i = points - 2; i > 0; --i) result[i] -= pivots[i] * result[i + 1];
  return result;
}

std::vector<float> spline_weights(int points, int length) {
  std::vector<float> weights(static_cast<size_t>(points) * length, 1);
  if (points == 1) return weights;
  const double step = (points - 1.0) / (length - 1);
  float* next = weights.data();
  for (int point = 0; point < points; ++point) {
    const std::vector<double> bends = curvatures(points, point);
    for (int pixel = 0; pixel < length; ++pixel) {
      const int left = std::min(static_cast<int>(pixel * step), points - 2);
      const double t = pixel * step - left;
      const double s = 1 - t;
      const double line = point == left ? s : point == left + 1 ? t : 0;
      const double bend = s * (s * s - 1) * bends[left] + t * (t * t - 1) * bends[left + 1];
      *next++ = static_cast<float>(line + bend * (1.0 / 6));
    }
  }
  return weights;
}

}  // namespace

SmoothField SmoothField::splines(const Vec3& points, const Vec3& patch, int components) {
  SmoothField field;
  field.components = components;
  for (int axis = 0; axis < 3; ++axis) {
    field.points[axis] = std::min(points[axis], patch[axis]);
    field.weights[axis] = spline_weights(field.points[axis], patch[axis]);
  }
  field.values.resize(volume(field.points) * components);
  return field;
}

double SmoothField::at(const Vec3& pixel, int component) const {
  Vec3 lengths{};
  for (int axis = 0; axis < 3; ++axis)
    lengths[axis] = static_cast<int>(weights[axis].size()) / points[axis];
  double sum = 0;
  size_t index = component;
  for_each_pixel({{}, points}, [&](const Vec3& point) {
    double term = values[index];
    for (int axis = 0; axis < 3; ++axis)
      term *= weights[axis][point[axis] * lengths[axis] + pixel[axis]];
    sum += term;
    index += components;
  });
  return sum;
}

double SmoothField::bound(int component) const {
  // The Lebesgue constant of natural splines on even knots is below (1 + 3 sqrt 3) / 4.
  constexpr double kOvershoot = 1.55;
  double largest = 0;
  for (size_t i = component; i < values.size(); i += components) {
    largest = std::max<double>(largest, std::abs(values[i]));
  }
  for (const int count : points) largest *= count > 2 ? kOvershoot : 1;
  return largest;
}

}  // namespace starfeed
