#include "server/init/dimensions.h"

#include <algorithm>
#include <set>

#include "server/formats/readers.h"
#include "server/loading/outlines/canvas.h"

namespace starfeed {
namespace {

// A few unnamed planes may as well be colours.
enum class Depth { kPlane, kStack, kUnclear };

// Planes are drawn one by one unless some object spans them.
Depth depth_of(const Annotations& annotations) {
  std::map<std::string_view, Plane> first;
  std::set<std::pair<std::string_view, Plane>> seen;
  Depth depth = annotations.all.empty() ? Depth::kUnclear : Depth::kPlane;
  for (const Annotation& each : annotations.all) {
    if (each.object.empty() || each.kind != Annotation::Kind::kPlain) continue;
    if (!seen.emplace(each.object, each.plane).second) return Depth::kPlane;  // It is a class.
    const Plane& other = first.try_emplace(each.object, each.plane).first->second;
    if (other != each.plane && other.t == each.plane.t) depth = Depth::kStack;
  }
  return depth;
}

Depth depth_of(const AnnotatedPair& pair) {
  if (pair.annotations) {
    const Depth outlined = depth_of(*pair.annotations);
    const RawArray image = read_array(pair.image, {.with_values = false});
    return outlined == Depth::kStack && CanvasAxes(pair, image).canvas().shape[kZ] == 1
               ? Depth::kPlane
               : outlined;
  }
  if (pair.mask_is_object_folder || !pair.plane_masks.empty()) return Depth::kPlane;
  const ReadOptions& options = pair.options;
  if (!options.mask_axes.empty())
    return options.mask_axes.find('Z') == std::string::npos ? Depth::kPlane : Depth::kStack;
  const ReadRequest request{.role = ReadRequest::Role::kMask, .with_values = false};
  const auto has_time = [](const RawArray& array) {
    return std::any_of(array.axes.begin(), array.axes.end(),
                       [](const Axis& axis) { return axis.name == 'T' && axis.size > 1; });
  };
  const RawArray mask = read_array(pair.mask, request);
  int spatial = 0;
  int unclear = 0;
  for (const Axis& axis : mask.axes) {
    const bool is_spatial = axis.name == Axis::kUnnamed
                                ? axis.size > 4
                                : std::string_view("ZYX").find(axis.name) != std::string::npos;
    const bool is_colour = axis.name == Axis::kSamples && &axis == &mask.axes.back();
    if (axis.size > 1 && axis.name != 'T' && !is_colour) ++(is_spatial ? spatial : unclear);
  }
  if (spatial > 2 && !has_time(mask) &&
      (options.axes.empty() ? has_time(read_array(pair.image, request))
                            : options.axes.find('T') != std::string::npos)) {
    --spatial;
  }
  if (options.axes.find('Z') != std::string::npos) spatial += unclear;
  return spatial > 2 ? Depth::kStack : unclear > 0 ? Depth::kUnclear : Depth::kPlane;
}

}  // namespace

int find_dimensions(std::span<const AnnotatedPair> pairs) {
  const FilePair* plane = nullptr;
  const FilePair* stack = nullptr;
  for (const AnnotatedPair& pair : pairs) {
    const Depth depth = depth_of(pair);
    if (depth != Depth::kUnclear) (depth == Depth::kPlane ? plane : stack) = &pair;
    if (plane == nullptr || stack == nullptr) continue;
    throw DataError(
        "the folder mixes planes and stacks: {} is one plane, and {} is a stack. Move one kind "
        "away, or pass --dimensions 2 to take each plane of a stack as an image.",
        plane->mask.string(), stack->mask.string());
  }
  return stack != nullptr ? 3 : 2;
}

}  // namespace starfeed
