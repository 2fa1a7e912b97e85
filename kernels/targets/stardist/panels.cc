// The probabilities, the polygons that the distances give, and the classes.
#include <numbers>

#include "kernels/labels/components.h"
#include "kernels/targets/stardist/ray_faces.h"
#include "kernels/targets/stardist/stardist_target.h"

namespace starfeed::stardist {
namespace {

// The channels of one of StarDist's arrays, at a pixel of the patch.
auto reader_of(const Spec& spec, const SampleArrays& arrays, const std::string& name) {
  return [&spec, values = arrays.get<float>(name)](Vec3 at) {
    const size_t channels = values.size() / volume(spec.grid_shape());
    for (int axis = 0; axis < 3; ++axis)
      at[axis] = (at[axis] - spec.crop()[axis]) / spec.grid[axis];
    return values.subspan(flat_index(spec.grid_shape(), at[kZ], at[kY], at[kX]) * channels,
                          channels);
  };
}

PanelContent show_prob(const Spec& spec, const SampleArrays& arrays, const Slice& /*slice*/) {
  return {[prob_at = reader_of(spec, arrays, "prob")](const Vec3& at) {
    const float prob = prob_at(at)[0];
    return prob < 0 ? paint::kIgnored : Paint(paint::Level{prob});
  }};
}

PanelContent show_classes(const Spec& spec, const SampleArrays& arrays, const Slice& /*slice*/) {
  return {[classes_at = reader_of(spec, arrays, "prob_class")](const Vec3& at) -> Paint {
    const std::span<const float> row = classes_at(at);
    if (row[1] < 0) return row[0] < 0 ? paint::kIgnored : paint::kUnknownClass;
    const auto hot = static_cast<int>(std::ranges::find(row, 1.0F) - row.begin());
    if (hot == 0) return paint::kBackground;
    return hot == std::ssize(row) ? paint::kClassZero : Paint(paint::Class{hot});
  }};
}

// One for each piece of an object in the slice, where its dist_mask is highest. They have no
// corners yet.
std::vector<PanelContent::Polygon> find_centres(const Spec& spec, const SampleArrays& arrays,
                                                const Slice& slice) {
  const auto dist_and_mask = reader_of(spec, arrays, "dist_and_mask");
  const auto id_at = [&, labels = arrays.get<int64_t>("labels")](const Vec3& at) {
    return labels[flat_index(spec.patch, at[kZ], at[kY], at[kX])];
  };
  const auto pixel = [&](int row, int column) {
    Vec3 at = slice.through;
    at[slice.row_axis] = spec.crop()[slice.row_axis] + row * spec.grid[slice.row_axis];
    at[slice.column_axis] = spec.crop()[slice.column_axis] + column * spec.grid[slice.column_axis];
    return at;
  };
  const Vec3 plane{1, spec.grid_shape()[slice.row_axis], spec.grid_shape()[slice.column_axis]};
  std::map<int64_t, int32_t> codes{{0, 0}};
  std::vector<int32_t> labels;
  for_each_pixel({{}, plane}, [&](const Vec3& point) {
    const Vec3 at = pixel(point[kY], point[kX]);
    labels.push_back(codes.try_emplace(dist_and_mask(at).back() > 0 ? id_at(at) : 0, codes.size())
                         .first->second);
  });
  Buffer<Run> runs;
  find_runs(labels, plane, runs);
  std::vector<PanelContent::Polygon> found;
  ComponentFinder finder;
  for (const Component& piece : finder.connected(runs, plane)) {
    Vec3 best = pixel(runs[piece.runs[0]].y, runs[piece.runs[0]].begin);
    for (const uint32_t i : piece.runs) {
      for (int column = runs[i].begin; column < runs[i].end; ++column) {
        const Vec3 at = pixel(runs[i].y, column);
        if (dist_and_mask(at).back() > dist_and_mask(best).back()) best = at;
      }
    }
    found.push_back({id_at(best), best, {}});
  }
  return found;
}

PanelContent show_polygons(const Spec& spec, const SampleArrays& arrays, const Slice& slice) {
  const auto dist_and_mask = reader_of(spec, arrays, "dist_and_mask");
  const std::vector<RayFace> faces = ray_faces(spec);
  // In 2D each ray ends in a corner. A section of a polyhedron is sampled.
  const int spokes = spec.dimensions == 2 ? static_cast<int>(spec.rays.size()) : 72;
  PanelContent content{nullptr, find_centres(spec, arrays, slice)};
  for (PanelContent::Polygon& polygon : content.polygons) {
    for (int i = 0; i < spokes; ++i) {
      Vector direction{};
      direction[slice.row_axis] = std::sin(2 * std::numbers::pi * i / spokes);
      direction[slice.column_axis] = std::cos(2 * std::numbers::pi * i / spokes);
      double reach = HUGE_VAL;
      for (const RayFace& face : faces)
        reach = std::min(reach, face.reach(direction, dist_and_mask(polygon.centre).data()));
      polygon.corners.push_back({static_cast<float>(direction[slice.row_axis] / reach),
                                 static_cast<float>(direction[slice.column_axis] / reach)});
    }
  }
  return content;
}

}  // namespace

std::vector<Panel> StarDistTarget::panels() const {
  std::vector<Panel> panels{{"prob", std::bind_front(show_prob, std::cref(spec_))},
                            {"polygons", std::bind_front(show_polygons, std::cref(spec_))}};
  if (spec_.class_count > 0)
    panels.push_back({Panel::kClasses, std::bind_front(show_classes, std::cref(spec_))});
  return panels;
}

}  // namespace starfeed::stardist
