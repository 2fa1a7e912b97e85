#include "server/synthetic/shapes.h"

namespace starfeed {
namespace {

// `direction` is along the shape's axes.
SceneArm arm_of(const Vector& direction, double length, double radius, double tip_radius) {
  length = std::max(length, 1e-3);
  SceneArm arm{{},
               static_cast<float>(length),
               static_cast<float>(radius),
               static_cast<float>((tip_radius - radius) / length)};
  std::ranges::copy(direction, arm.direction);
  return arm;
}

Vector arm_direction(const Vector& wanted, double scatter, SceneRandom& random) {
  // A flat shape's last axis leaves the plane, where a patch's first one does.
  const Vector turned = random.direction_near({wanted[2], wanted[1], wanted[0]}, scatter);
  return {turned[2], turned[1], turned[0]};
}

void add_rod(double half_length, double radius, Shape& shape) {
  for (const double side : {-1, 1})
    shape.arms.push_back(arm_of({side, 0, 0}, half_length - radius, radius, radius));
}

void add_lobes(SceneRandom& random, Shape& shape) {
  const double radius = shape.radii[1];
  for (uint64_t left = 1 + random.below(3); left > 0; --left) {
    const Vector direction = arm_direction({1e-9, 0, 0}, 1, random);
    const double lobe = radius * random.between(0.35, 0.7);
    const double edge =
        std::hypot(direction[0] * shape.radii[0], direction[1] * radius, direction[2] * radius);
    shape.arms.push_back(arm_of(direction, edge * random.between(0.55, 0.8), lobe, lobe));
  }
  shape.scale(0.95F);
  shape.webbing = static_cast<float>(radius / 8);
}

// A cell that pulls itself out along its length, and to a few sides.
void add_branches(SceneRandom& random, Shape& shape) {
  const Vector whole = shape.radii;
  const float body = random.between(0.55, 0.85);
  shape.scale(body);
  for (uint64_t i = 0, count = 2 + random.below(4); i < count; ++i) {
    const Vector direction =
        arm_direction({i % 2 == 0 ? 1.0 : -1.0, 0, 0}, i < 2 ? 0.25 : 1.5, random);
    const double edge =
        std::hypot(direction[0] * whole[0], direction[1] * whole[1], direction[2] * whole[2]);
    const double length = edge * random.between(0.9, random.is_flat() ? 2.2 : 1.6);
    const double root = shape.radii[1] * random.between(random.is_flat() ? 0.15 : 0.3, 0.75);
    shape.arms.push_back(
        arm_of(direction, length, root, std::max(0.8, whole[1] * random.spread(0.04, 0.4))));
  }
  shape.webbing = static_cast<float>(whole[1] * random.between(0.2, 0.7));
}

// From the shape's axes to (z, y, x).
Vector placed(const Shape& shape, Vector own) {
  own[1] -= shape.bend * own[0] * own[0];
  Vector result{};
  for (int i = 0; i < 3; ++i) {
    for (int axis = 0; axis < 3; ++axis) result[axis] += own[i] * shape.axes[i][axis];
  }
  return result;
}

}  // namespace

std::vector<Ball> Shape::balls() const {
  std::vector<Ball> all;
  const int each_side = static_cast<int>(std::min(std::ceil(radii[0] / radii[1] - 1.1), 12.0));
  for (int i = -each_side; i <= each_side; ++i) {
    const double along = i == 0 ? 0 : (radii[0] - 0.7 * radii[1]) * i / each_side;
    all.push_back(
        {placed(*this, {along, 0, 0}), radii[1] * std::sqrt(1 - std::pow(along / radii[0], 2))});
  }
  for (const SceneArm& arm : arms) {
    const int steps = static_cast<int>(std::min(std::ceil(arm.length / arm.radius), 12.0F));
    for (int i = 1; i <= steps; ++i) {
      const double way = double{arm.length} * i / steps;
      const auto [a, b, c] = arm.direction;
      all.push_back({placed(*this, {way * a, way * b, way * c}), arm.radius + arm.widening * way});
    }
  }
  return all;
}

Vector Shape::extents() const {
  Vector result{};
  double longest = radii[0];
  for (const SceneArm& arm : arms) longest = std::max<double>(longest, arm.length + arm.radius);
  for (int axis = 0; axis < 3; ++axis) {
    double& extent = result[axis];
    extent = std::hypot(axes[0][axis] * radii[0], axes[1][axis] * radii[1] / (1 - std::abs(taper)),
                        axes[2][axis] * radii[2]);
    for (const SceneArm& arm : arms) {
      const auto [a, b, c] = arm.direction;
      const double along = a * axes[0][axis] + b * axes[1][axis] + c * axes[2][axis];
      extent = std::max<double>(
          {extent, arm.radius, arm.radius + arm.length * (std::abs(along) + arm.widening)});
    }
    extent += std::abs(bend * axes[1][axis]) * longest * longest + webbing / 2;
  }
  return result;
}

void Shape::scale(float factor) {
  for (double& radius : radii) radius *= factor;
  for (SceneArm& arm : arms) {
    arm.length *= factor;
    arm.radius *= factor;
  }
  bend /= factor;
  webbing *= factor;
}

Shape sample_shape(Family family, double radius, double elongation, const Vector& direction,
                   SceneRandom& random) {
  const double width = radius * std::pow(elongation, random.is_flat() ? -1.0 / 2 : -1.0 / 3);
  const float flatness = random.is_flat() ? 1 : random.between(1, 1.15);
  Shape shape{random.axes_along(direction),
              {width * elongation, width * flatness, width / flatness}};
  const double curl = family == Family::kLong || family == Family::kRod ? 0.2 : 0.07;
  shape.bend = static_cast<float>(curl * random.bell() / shape.radii[0]);
  if (family == Family::kRod) {
    add_rod(shape.radii[0], width, shape);
    shape.scale(0.92F);
    return shape;
  }
  shape.taper = random.between(-0.22, 0.22);
  if (family == Family::kLobed) add_lobes(random, shape);
  if (family == Family::kBranched) add_branches(random, shape);
  return shape;
}

Shape sample_fibre(double length, double radius, SceneRandom& random) {
  const Vector direction = random.direction();
  Shape shape{random.axes_along(direction), {radius, radius, radius}};
  shape.bend = static_cast<float>(random.sometimes(0.6, -0.6, 0.6) / length);
  add_rod(length / 2, radius, shape);
  return shape;
}

}  // namespace starfeed
