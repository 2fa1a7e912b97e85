// The one map from the patch to the source image, into which all geometric steps compose.
#pragma once

#include <array>
#include <cstdlib>
#include <optional>
#include <vector>

#include "kernels/base/shape.h"
#include "kernels/plan/smooth_field.h"

namespace starfeed {

enum class Border { kMirror, kIgnore };

// Reflects without repeating the edge pixel, as often as it takes.
inline int mirror(int position, int size) {
  if (position >= 0 && position < size) return position;
  if (size == 1) return 0;
  const int period = 2 * (size - 1);
  const int folded = std::abs(position) % period;
  return folded < size ? folded : period - folded;
}

// 1 / the period of those reflections, for mirroring floats.
inline float mirror_frequency(int size) {
  return size > 1 ? 0.5F / static_cast<float>(size - 1) : 0;
}

using Vector = std::array<double, 3>;
using Matrix = std::array<Vector, 3>;

inline constexpr Matrix kIdentity{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

double dot(const Vector& a, const Vector& b);
Vector cross(const Vector& a, const Vector& b);
Vector unit(Vector vector);
Vector operator*(const Matrix& matrix, const Vector& vector);
Matrix operator*(const Matrix& left, const Matrix& right);
double determinant(const Matrix& matrix);
Matrix inverse(const Matrix& matrix);

// By the right-hand rule, about a unit vector.
Matrix rotation(const Vector& axis, double radians);

// A pixel that lies `offset` from the patch's centre shows the point that lies
// matrix * offset + shift + the displacements at that pixel from the window's centre.
struct Warp {
  Matrix matrix = kIdentity;
  Vector shift{};
  std::vector<SmoothField> displacements;  // Each has the components z, y, x.
  double least_factor = 1;                 // What its scalings multiply up to, at the least.
  // Where it shrinks: the image is the mean at these offsets from that point. Labels are not.
  using Tap = std::array<float, 3>;
  std::vector<Tap> taps;
  bool is_nearest = false;  // The image is read as the labels are, and without the taps.
};

struct Geometry {
  Vec3 origin{};                   // The first pixel of the window in the source.
  Vec3 source_axis{kZ, kY, kX};    // The source axis that each patch axis runs along...
  std::array<bool, 3> reversed{};  // ...and whether it runs backwards.
  Border border = Border::kMirror;
  // Without one, pixels are moved exactly. Its matrix includes the flips and turns above.
  std::optional<Warp> warp;

  Vec3 window_shape(const Vec3& patch) const {
    Vec3 shape{};
    for (int axis = 0; axis < 3; ++axis) shape[source_axis[axis]] = patch[axis];
    return shape;
  }

  // The position that the patch's centre shows, but for displacements, counted from `first`.
  double centre(const Vec3& patch, int axis, int first = 0) const;
  // No pixel shows a position further than this from that one.
  double reach(const Vec3& patch, int axis) const;

  // The source's pixels that the patch can show. Where it looks beyond an edge of the image, the
  // box reaches that edge, so the border of the box may stand for the image's.
  Box footprint(const Vec3& patch, const Vec3& source_shape) const;

  // For a warp: without the displacements, pixel (z, y, x) shows the position
  // ((row[3] + row[0] z) + row[1] y) + row[2] x along each axis, counted from `first`. Counting
  // from the footprint keeps floats precise in an image of any size.
  using Rows = std::array<std::array<float, 4>, 3>;
  Rows rows(const Vec3& patch, const Vec3& first) const;
};

// Positions further out are taken as this, which keeps their fractions and integers in range.
inline constexpr float kFarthestPosition = 0x1p22F;

}  // namespace starfeed
