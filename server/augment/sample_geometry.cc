// The map runs from the patch to the source, so each step appends its inverse.
#include <cmath>
#include <numbers>
#include <utility>

#include "kernels/plan/low_pass.h"
#include "server/augment/folds.h"
#include "server/augment/sample_steps.h"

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

void append_in_physical_space(Matrix inverse, const StepRandom& rng, Geometry& geometry) {
  const Vector spacing = rng.recipe.spacing();
  for (int row = 0; row < 3; ++row) {
    for (int column = 0; column < 3; ++column)
      inverse[row][column] *= spacing[column] / spacing[row];
  }
  Warp& warp = warp_of(geometry);
  warp.matrix = warp.matrix * inverse;
}

void flip_some(const Axes& axes, StepRandom& rng, Geometry& geometry) {
  for (const int axis : axes) {
    if (!rng.random.chance(0.5)) continue;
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

void sample(const FlipStep& step, StepRandom& rng, Geometry& geometry) {
  flip_some(step.axes, rng, geometry);
}

// Uniform over all orders and directions of the axes: 8 for two, 48 for three.
void sample(const FlipRot90Step& step, StepRandom& rng, Geometry& geometry) {
  for (size_t i = step.axes.size() - 1; i > 0; --i) {
    const int a = step.axes[i];
    const int b = step.axes[rng.random.below(i + 1)];
    std::swap(geometry.source_axis[a], geometry.source_axis[b]);
    std::swap(geometry.reversed[a], geometry.reversed[b]);
    if (!geometry.warp) continue;
    for (Vector& row : geometry.warp->matrix) std::swap(row[a], row[b]);
  }
  flip_some(step.axes, rng, geometry);
}

// A positive angle turns the first axis of the plane towards the second, as NumPy's rot90 does.
void sample(const RotateStep& step, StepRandom& rng, Geometry& geometry) {
  const double angle = rng.number(step.degrees) * kRadiansPerDegree;
  Vector pivot{};
  if (step.axes.size() == 2) {
    const int still = 3 - step.axes[0] - step.axes[1];
    pivot[still] = still == kY ? -1 : 1;
  } else {
    const double height = rng.random.uniform(-1, 1);
    const double longitude = rng.random.uniform(0, 2 * std::numbers::pi);
    const double radius = std::sqrt(1 - height * height);
    pivot = {height, radius * std::sin(longitude), radius * std::cos(longitude)};
  }
  append_in_physical_space(rotation(pivot, -angle), rng, geometry);
}

void sample(const ScaleStep& step, StepRandom& rng, Geometry& geometry) {
  const double shared = step.diameter
                            ? std::clamp(rng.number(*step.diameter) / rng.diameter,
                                         ScaleStep::kFactor.least, ScaleStep::kFactor.most)
                            : rng.number(step.factor.all);
  Matrix inverse = kIdentity;
  for (int axis = 0; axis < 3; ++axis) {
    if (step.factor.each) {
      inverse[axis][axis] /= rng.number((*step.factor.each)[axis]);
    } else if (lists(step.axes, axis)) {
      inverse[axis][axis] /= shared;
    }
  }
  append_in_physical_space(inverse, rng, geometry);
  double longest_step = 0;
  for (int axis = 3 - rng.recipe.dimensions; axis < 3; ++axis)
    longest_step = std::max(longest_step, inverse[axis][axis]);
  geometry.warp->least_factor /= longest_step;
}

// X slides in proportion to Y, and then Y and Z in proportion to X.
void sample(const ShearStep& step, StepRandom& rng, Geometry& geometry) {
  const auto degrees = step.degrees.each.value_or(std::array{Range{}, Range{}, step.degrees.all});
  for (const int axis : {kX, kY, kZ}) {
    Matrix inverse = kIdentity;
    inverse[axis][axis == kX ? kY : kX] = -std::tan(rng.number(degrees[axis]) * kRadiansPerDegree);
    append_in_physical_space(inverse, rng, geometry);
  }
}

void sample(const TranslateStep& step, StepRandom& rng, Geometry& geometry) {
  Warp& warp = warp_of(geometry);
  const Vector shift = warp.matrix * rng.lengths(step.amount, StepRandom::Sampled::kPerAxis);
  for (int axis = 0; axis < 3; ++axis) warp.shift[axis] -= shift[axis];
}

void sample(const ElasticStep& step, StepRandom& rng, Geometry& geometry) {
  Vector radii = rng.lengths(step.amount, StepRandom::Sampled::kOnce);
  for (int axis = 0; axis < 3; ++axis) {
    if (!step.amount.each && !lists(step.axes, axis)) radii[axis] = 0;
  }
  Warp& warp = warp_of(geometry);
  // By itself, so that the cost of many such steps does not grow with the square of their number.
  Warp alone;
  alone.matrix = warp.matrix;
  SmoothField& field = alone.displacements.emplace_back(
      SmoothField::splines(rng.integers(step.points), rng.recipe.patch, 3));
  // Another try keeps the amount that was asked for, which prevent_folds would not.
  constexpr int kTries = 4;
  for (int i = 0; i < kTries && (i == 0 || may_fold(rng.recipe.patch, alone)); ++i) {
    for (auto value = field.values.begin(); value != field.values.end();) {
      Vector move = point_in_ball(radii, rng.random);
      for (int axis = 0; axis < 3; ++axis) move[axis] *= radii[axis];
      for (const double part : warp.matrix* move) {
        *value++ =
            static_cast<float>(std::clamp<double>(part, -kFarthestPosition, kFarthestPosition));
      }
    }
  }
  warp.displacements.push_back(std::move(field));
}

}  // namespace

// Only `scale` counts: a tilt of coarse planes also takes long steps, but shrinks nothing.
void add_low_pass(const Recipe& recipe, Geometry& geometry) {
  if (!geometry.warp || geometry.warp->least_factor >= kLeastUnfilteredFactor) return;
  Warp& warp = *geometry.warp;
  const int most = recipe.dimensions == 2 ? 16 : 6;  // Each tap costs as much as the warp.
  std::vector<Warp::Tap> taps(1);
  for (int from = 3 - recipe.dimensions; from < 3; ++from) {
    const double step = std::min<double>(
        std::hypot(warp.matrix[kZ][from], warp.matrix[kY][from], warp.matrix[kX][from]),
        kFarthestPosition);
    const std::vector<double> offsets = low_pass_offsets(step, most);
    if (offsets.size() == 1) continue;
    for (const Warp::Tap& earlier : std::exchange(taps, {})) {
      for (const double offset : offsets) {
        Warp::Tap& tap = taps.emplace_back(earlier);
        for (int axis = 0; axis < 3; ++axis)
          tap[axis] +=
              static_cast<float>(offset * std::clamp(warp.matrix[axis][from] / step, -1.0, 1.0));
      }
    }
  }
  if (taps.size() > 1) warp.taps = std::move(taps);
}

void sample_geometry(const Step& step, StepRandom& rng, Geometry& geometry) {
  if (!rng.random.chance(step.chance)) return;
  std::visit(
      [&]<class Kind>(const Kind& kind) {
        if constexpr (std::is_base_of_v<GeometricKind, Kind>) sample(kind, rng, geometry);
      },
      step.kind);
}

}  // namespace starfeed
