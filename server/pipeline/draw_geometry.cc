// The map runs from the patch to the source, so each step appends its inverse.
#include <cmath>
#include <numbers>

#include "server/pipeline/draw.h"

namespace starfeed {
namespace {

constexpr double kRadiansPerDegree = std::numbers::pi / 180;

Warp& warp_of(Geometry& geometry) {
  if (!geometry.warp) {
    Matrix& matrix = geometry.warp.emplace().matrix = {};
    for (int axis = 0; axis < 3; ++axis) {
      matrix[geometry.source_axis[axis]][axis] = geometry.reversed[axis] ? -1 : 1;
    }
  }
  return *geometry.warp;
}

void append_in_physical_space(Matrix inverse, const Dice& dice, Geometry& geometry) {
  const Vector spacing = dice.recipe.spacing();
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column)
      inverse[row][column] *= spacing[column] / spacing[row];
  }
  Warp& warp = warp_of(geometry);
  warp.matrix = warp.matrix * inverse;
}

void flip_some(const Axes& axes, Dice& dice, Geometry& geometry) {
  for (const int axis : axes) {
    if (!dice.random.chance(0.5)) continue;
    geometry.reversed[axis] = !geometry.reversed[axis];
    if (!geometry.warp) continue;
    for (Vector& row : geometry.warp->matrix) row[axis] = -row[axis];
  }
}

// Uniform in the unit ball of the axes whose radius is not 0.
Vector point_in_ball(const Vector& radii, Random& random) {
  for (;;) {
    Vector point{};
    for (int axis = 0; axis < 3; ++axis) point[axis] = radii[axis] > 0 ? random.uniform(-1, 1) : 0;
    if (point[kZ] * point[kZ] + point[kY] * point[kY] + point[kX] * point[kX] <= 1) return point;
  }
}

bool lists(const Axes& axes, int axis) { return std::count(axes.begin(), axes.end(), axis) > 0; }

void draw(const FlipStep& step, Dice& dice, Geometry& geometry) {
  flip_some(step.axes, dice, geometry);
}

// Uniform over all orders and directions of the axes: 8 for two, 48 for three.
void draw(const FlipRot90Step& step, Dice& dice, Geometry& geometry) {
  for (size_t i = step.axes.size() - 1; i > 0; --i) {
    const int a = step.axes[i];
    const int b = step.axes[dice.random.below(i + 1)];
    std::swap(geometry.source_axis[a], geometry.source_axis[b]);
    std::swap(geometry.reversed[a], geometry.reversed[b]);
    if (!geometry.warp) continue;
    for (Vector& row : geometry.warp->matrix) std::swap(row[a], row[b]);
  }
  flip_some(step.axes, dice, geometry);
}

// A positive angle turns the first axis of the plane towards the second, as NumPy's rot90 does.
void draw(const RotateStep& step, Dice& dice, Geometry& geometry) {
  const double angle = dice.number(step.degrees) * kRadiansPerDegree;
  Vector pivot{};
  if (step.axes.size() == 2) {
    const int still = 3 - step.axes[0] - step.axes[1];
    pivot[still] = still == kY ? -1 : 1;
  } else {
    const double height = dice.random.uniform(-1, 1);
    const double longitude = dice.random.uniform(0, 2 * std::numbers::pi);
    const double radius = std::sqrt(1 - height * height);
    pivot = {height, radius * std::sin(longitude), radius * std::cos(longitude)};
  }
  append_in_physical_space(rotation(pivot, -angle), dice, geometry);
}

void draw(const ScaleStep& step, Dice& dice, Geometry& geometry) {
  const double shared = dice.number(step.factor.all);
  Matrix inverse = kIdentity;
  for (int axis = 0; axis < 3; ++axis) {
    if (step.factor.each) {
      inverse[axis][axis] /= dice.number((*step.factor.each)[axis]);
    } else if (lists(step.axes, axis)) {
      inverse[axis][axis] /= shared;
    }
  }
  append_in_physical_space(inverse, dice, geometry);
}

// X slides in proportion to Y, and then Y and Z in proportion to X.
void draw(const ShearStep& step, Dice& dice, Geometry& geometry) {
  const auto degrees = step.degrees.each.value_or(std::array{Range{}, Range{}, step.degrees.all});
  for (const int axis : {kX, kY, kZ}) {
    Matrix inverse = kIdentity;
    inverse[axis][axis == kX ? kY : kX] = -std::tan(dice.number(degrees[axis]) * kRadiansPerDegree);
    append_in_physical_space(inverse, dice, geometry);
  }
}

void draw(const TranslateStep& step, Dice& dice, Geometry& geometry) {
  Warp& warp = warp_of(geometry);
  const Vector shift = warp.matrix * dice.lengths(step.amount, Dice::Draws::kOnePerAxis);
  for (int axis = 0; axis < 3; ++axis) warp.shift[axis] -= shift[axis];
}

void draw(const ElasticStep& step, Dice& dice, Geometry& geometry) {
  Vector radii = dice.lengths(step.amount, Dice::Draws::kOne);
  for (int axis = 0; axis < 3; ++axis) {
    if (!step.amount.each && !lists(step.axes, axis)) radii[axis] = 0;
  }
  Warp& warp = warp_of(geometry);
  SmoothField field = SmoothField::splines(dice.wholes(step.points), dice.recipe.patch, 3);
  for (auto value = field.values.begin(); value != field.values.end();) {
    Vector move = point_in_ball(radii, dice.random);
    for (int axis = 0; axis < 3; ++axis) move[axis] *= radii[axis];
    for (const double part : warp.matrix* move) {
      *value++ =
          static_cast<float>(std::clamp<double>(part, -kFarthestPosition, kFarthestPosition));
    }
  }
  warp.displacements.push_back(std::move(field));
}

}  // namespace

void draw_geometry(const Step& step, Dice& dice, Geometry& geometry) {
  if (!dice.random.chance(step.chance)) return;
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (std::is_base_of_v<GeometricKind, Kind>) draw(kind, dice, geometry);
      },
      step.kind);
}

}  // namespace starfeed
