// The outline of one generated object.
#pragma once

#include "kernels/plan/scene.h"
#include "server/synthetic/scene_random.h"

namespace starfeed {

enum class Family { kRound, kLobed, kLong, kRod, kBranched };

struct Ball {
  Vector centre;
  double radius;
};

// It lies about the origin.
struct Shape {
  Matrix axes;
  Vector radii;  // Of its ellipsoid.
  float bend = 0;
  float taper = 0;
  float webbing = 0;
  std::vector<SceneArm> arms{};

  // They fill most of it. Their centres are (z, y, x).
  std::vector<Ball> balls() const;
  // Nothing of it lies further from the origin along each of those axes.
  Vector extents() const;
  void scale(float factor);
};

// It is about as large as a disc or ball of that radius, and lies along the unit vector.
Shape sample_shape(Family family, double radius, double elongation, const Vector& direction,
                   SceneRandom& random);

// A scratch or a stray fibre.
Shape sample_fibre(double length, double radius, SceneRandom& random);

}  // namespace starfeed
