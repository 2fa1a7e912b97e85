#include "server/init/dimensions.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <set>

#include "server/formats/readers.h"
#include "server/loading/mask_channels.h"
#include "server/loading/outlines/canvas.h"
#include "server/loading/read_image.h"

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

RawArray read_mask(const FilePair& pair, const ReadRequest& request) {
  RawArray mask = read_array(pair.mask, request);
  if (pair.options.mask_channels.empty()) return mask;
  return merge_mask_channels(pair.mask, mask, pair.options.mask_channels, ReadRequest::Role::kMask);
}

// Data sets for machine learning pile their images into one array. In a volume, the objects go on
// from plane to plane. Planes that are all the same tell nothing, so there the file's form decides.
bool is_pile_of_images(const AnnotatedPair& pair) {
  const Location location(pair.mask);
  const std::string extension = lower_case(location.container.extension().string());
  if (pair.annotations || !pair.options.axes.empty() || !pair.options.mask_axes.empty() ||
      (extension != ".npy" && extension != ".npz" && !location.inside.starts_with(':')))
    return false;
  RawArray mask;
  Problems(Problems::Mode::kCollect).attempt([&] {
    mask = read_mask(pair,
                     {.role = ReadRequest::Role::kMask, .most_bytes = 1 << 29, .first_planes = 32});
  });
  std::erase_if(mask.axes, [](const Axis& axis) { return axis.size == 1; });
  if (mask.axes.size() != 3 || mask.axes[0].name != Axis::kUnnamed || mask.axes[2].size <= 4)
    return false;
  const auto plane = static_cast<size_t>(count_values(std::span(mask.axes).subspan(1)));
  return std::visit(
      [&](const auto& values) {
        double before = 0;
        double after = 0;
        double both = 0;
        for (size_t i = plane; i < values.size(); ++i) {
          before += values[i - plane] > 0 ? 1 : 0;
          after += values[i] > 0 ? 1 : 0;
          both += values[i - plane] > 0 && values[i] > 0 ? 1 : 0;
        }
        if (std::equal(values.begin() + plane, values.end(), values.begin()))
          return extension == ".npz" || !pair.options.mask_channels.empty();
        const double by_chance = before * after / static_cast<double>(values.size() - plane);
        return both - by_chance < (std::min(before, after) - by_chance) / 4;
      },
      mask.values);
}

Depth depth_of(const AnnotatedPair& pair) {
  if (pair.annotations) {
    const Depth outlined = depth_of(*pair.annotations);
    const RawArray image = read_image(pair, {.with_values = false});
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
  const RawArray mask = read_mask(pair, request);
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
      (options.axes.empty() ? has_time(read_image(pair, request))
                            : options.axes.find('T') != std::string::npos)) {
    --spatial;
  }
  if (options.axes.find('Z') != std::string::npos) spatial += unclear;
  return spatial > 2 ? Depth::kStack : unclear > 0 ? Depth::kUnclear : Depth::kPlane;
}

}  // namespace

int find_dimensions(std::span<const AnnotatedPair> pairs) {
  if (is_pile_of_images(pairs[0])) {
    spdlog::info("taking each plane of {} for an image: if it is a volume, pass --dimensions 3",
                 printable(pairs[0].mask.string()));
    return 2;
  }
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
