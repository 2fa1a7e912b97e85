#include "kernels/targets/stardist/ray_faces.h"

#include <libqhull_r/qhull_ra.h>

#include <cmath>
#include <memory>
#include <set>

namespace starfeed::stardist {
namespace {

constexpr double kSlack = 1e-7;

Vector direction(const Ray& ray, const Vector& spacing = {1, 1, 1}) {
  const Vector scaled{ray[kZ] * spacing[kZ], ray[kY] * spacing[kY], ray[kX] * spacing[kX]};
  const double length =
      std::sqrt(scaled[0] * scaled[0] + scaled[1] * scaled[1] + scaled[2] * scaled[2]);
  return {scaled[0] / length, scaled[1] / length, scaled[2] / length};
}

// The triangles of the rays' convex hull. Rays that lie in one plane have none.
std::set<std::array<size_t, 3>> hull(std::vector<Vector> rays) {
  const std::unique_ptr<FILE, int (*)(FILE*)> messages(std::fopen("/dev/null", "we"), std::fclose);
  qhT state;
  qhT* qh = &state;
  qh_zero(qh, messages.get());
  std::string command = "qhull Qt";
  std::set<std::array<size_t, 3>> faces;
  if (qh_new_qhull(qh, 3, static_cast<int>(rays.size()), rays[0].data(), False, command.data(),
                   nullptr, messages.get()) == 0) {
    for (const facetT* facet = qh->facet_list; facet->next != nullptr; facet = facet->next) {
      std::array<size_t, 3> face{};
      for (size_t i = 0; i < face.size(); ++i)
        face[i] = qh_pointid(qh, static_cast<vertexT*>(facet->vertices->e[i].p)->point);
      std::sort(face.begin(), face.end());
      faces.insert(face);
    }
  }
  int unfreed = 0;
  qh_freeqhull(qh, False);
  qh_memfreeshort(qh, &unfreed, &unfreed);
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

std::vector<RayFace> ray_faces(const Spec& spec) {
  const std::vector<Ray>& rays = spec.rays;
  std::vector<RayFace> faces;
  const auto add = [&](const std::array<size_t, 3>& face, const Vector& third) {
    const Vector first = direction(rays[face[0]]);
    const Vector second = direction(rays[face[1]]);
    Matrix columns{};
    for (int axis = 0; axis < 3; ++axis) columns[axis] = {first[axis], second[axis], third[axis]};
    if (std::abs(determinant(columns)) >= 1e-12) faces.push_back({face, inverse(columns)});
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

}  // namespace starfeed::stardist
