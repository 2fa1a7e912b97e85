#include "kernels/ray_faces.h"

#include <cmath>
#include <numeric>
#include <set>

namespace starfeed {
namespace {

constexpr double kSlack = 1e-7;

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Vector cross(const Vector& a, const Vector& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

Vector direction(const Ray& ray, const Vector& spacing = {1, 1, 1}) {
  const Vector scaled{ray[kZ] * spacing[kZ], ray[kY] * spacing[kY], ray[kX] * spacing[kX]};
  const double length = std::sqrt(dot(scaled, scaled));
  return {scaled[0] / length, scaled[1] / length, scaled[2] / length};
}

// Of the matrix that has these columns.
std::optional<Matrix> inverse(const Vector& a, const Vector& b, const Vector& c) {
  Matrix rows{cross(b, c), cross(c, a), cross(a, b)};
  const double determinant = dot(a, rows[0]);
  if (std::abs(determinant) < 1e-12) return std::nullopt;
  for (Vector& row : rows) {
    for (double& entry : row) entry /= determinant;
  }
  return rows;
}

// A face's corners are near each other, and no ray passes its plane.
std::set<std::array<size_t, 3>> hull(const std::vector<Vector>& rays) {
  std::set<std::array<size_t, 3>> faces;
  std::vector<size_t> near(rays.size());
  std::iota(near.begin(), near.end(), 0);
  const size_t candidates = std::min<size_t>(rays.size(), 16);
  for (size_t a = 0; a < rays.size(); ++a) {
    std::sort(near.begin(), near.end(),
              [&](size_t i, size_t j) { return dot(rays[i], rays[a]) > dot(rays[j], rays[a]); });
    for (size_t i = 0; i < candidates; ++i) {
      for (size_t j = 0; j < i; ++j) {
        const std::optional<Matrix> to_rays = inverse(rays[a], rays[near[i]], rays[near[j]]);
        const auto passes = [&](size_t other) {
          return dot(*to_rays * rays[other], {1, 1, 1}) > 1 + kSlack;
        };
        if (!to_rays || std::any_of(near.begin(), near.end(), passes)) continue;
        std::array face{a, near[i], near[j]};
        std::sort(face.begin(), face.end());
        faces.insert(face);
      }
    }
  }
  return faces;
}

}  // namespace

double RayFace::reach(const Vector& offset, const float* distances) const {
  const Vector along = to_rays * offset;
  if (std::min({along[0], along[1], along[2]}) < -kSlack) return HUGE_VAL;
  double share = 0;
  for (int i = 0; i < 3; ++i) share += along[i] / std::max(distances[rays[i]], 1e-3F);
  return share;
}

std::vector<RayFace> ray_faces(const TargetSpec& spec) {
  const std::vector<Ray>& rays = spec.rays;
  std::vector<RayFace> faces;
  const auto add = [&](const std::array<size_t, 3>& face, const Vector& third) {
    if (const auto to_rays = inverse(direction(rays[face[0]]), direction(rays[face[1]]), third))
      faces.push_back({face, *to_rays});
  };
  if (spec.dimensions == 2) {
    for (size_t i = 0; i < rays.size(); ++i) add({i, (i + 1) % rays.size(), i}, {1, 0, 0});
    return faces;
  }
  std::vector<Vector> physical;
  physical.reserve(rays.size());
  for (const Ray& ray : rays) physical.push_back(direction(ray, spec.anisotropy));
  for (const auto& face : hull(physical)) add(face, direction(rays[face[2]]));
  return faces;
}

}  // namespace starfeed
