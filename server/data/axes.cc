#include "server/data/axes.h"

#include <algorithm>
#include <optional>

#include "server/common/errors.h"

namespace starfeed {
namespace {

constexpr std::string_view kNameAxes =
    "say so in the file (Fiji: Image > Properties; tifffile: metadata={'axes': 'ZYX'})";

std::vector<Axis> squeezed(std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  return axes;
}

std::string shape_of(const std::vector<Axis>& axes) {
  std::vector<int> sizes;
  for (const Axis& axis : axes) {
    if (axis.size > 1 || axis.name == 'Y' || axis.name == 'X') sizes.push_back(axis.size);
  }
  return sizes.empty() ? "1" : format_shape(sizes);
}

// With the file's names for its axes, where they may explain a mismatch: "6x20x23 (CYX)".
std::string named_shape_of(const std::vector<Axis>& axes) {
  std::string names;
  for (const Axis& axis : squeezed(axes)) names += axis.name;
  const bool telling = names.find_first_of("ZC") != std::string::npos;
  return shape_of(axes) + (telling ? " (" + names + ")" : "");
}

// `names` has a letter of ZYXC for each axis.
Reading make_reading(const std::vector<Axis>& axes, std::string_view names) {
  Reading reading;
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    const size_t role = std::string_view("ZYXC").find(names[i]);
    (role == 3 ? reading.channels : reading.shape[role]) = axes[i].size;
    reading.strides[role] = stride;
    stride *= axes[i].size;
  }
  return reading;
}

// A weak sign: samples are channels unless nothing else fits.
bool takes_samples_as_space(const std::vector<Axis>& axes, std::string_view names) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].name == Axis::kSamples && names[i] != 'C') return true;
  }
  return false;
}

// Every naming of the axes that agrees with the names that the file gives. Unnamed spatial axes
// go in the order Z, Y, X, and any of them may be missing, having had length one.
void list_namings(const std::vector<Axis>& axes, std::string_view roles, const std::string& so_far,
                  std::vector<std::string>& namings) {
  if (so_far.size() == axes.size()) {
    namings.push_back(so_far);
    return;
  }
  const char given = axes[so_far.size()].name;
  for (const char role : roles) {
    const auto comes_later = [&](char earlier) { return earlier != 'C' && earlier < role; };
    const bool in_order = role == 'C' || std::none_of(so_far.begin(), so_far.end(), comes_later);
    const bool open = given == Axis::kUnnamed || given == Axis::kSamples;
    if (so_far.find(role) == std::string::npos && (open ? in_order : given == role)) {
      list_namings(axes, roles, so_far + role, namings);
    }
  }
}

// `image_order` is the spatial axes that the image names, in its order.
Reading read_mask_axes(const NamedAxes& mask, int dimensions, const std::string& image_order) {
  std::vector<Axis> axes = mask.axes;
  if (axes.size() > 2 && axes.back() == Axis{Axis::kUnnamed, 1}) axes.pop_back();  // One channel.
  // A length-one axis that has no name counts only where the patch needs it.
  std::erase_if(axes, [](const Axis& axis) {
    return axis.size == 1 && axis.name != 'Y' && axis.name != 'X' && axis.name != Axis::kUnnamed;
  });
  for (auto axis = axes.begin(); axis != axes.end() && std::ssize(axes) > dimensions;) {
    axis = *axis == Axis{Axis::kUnnamed, 1} ? axes.erase(axis) : axis + 1;
  }
  const auto has = [&](char name) {
    return std::any_of(axes.begin(), axes.end(), [&](const Axis& a) { return a.name == name; });
  };
  const bool takes_order = std::ssize(axes) == dimensions && axes.size() == image_order.size() &&
                           !has('Z') && !has('Y') && !has('X') && !has('C');
  if (takes_order && image_order.back() != 'X') return make_reading(axes, image_order);
  // Only a stack that tifffile took for colour planes can have a spatial axis in its samples.
  const bool colour = has(Axis::kSamples) && (has('Y') || std::ssize(axes) > dimensions ||
                                              axes.front().name != Axis::kSamples);
  if (has('C') || colour) {
    throw DataError(
        "{} has colours or channels ({}), but a mask has one id per pixel: export it as "
        "a grey label image, e.g. 16-bit{}.",
        mask.file, shape_of(mask.axes),
        has('C') ? fmt::format(", or if its pages are Z planes, {}", kNameAxes) : "");
  }
  if (std::ssize(axes) > dimensions) {
    throw DataError(
        "{} is a stack ({}), but patch_size is {}D: {}save each {} to a file of its own.",
        mask.file, shape_of(mask.axes), dimensions,
        axes.size() == 3 ? "give patch_size three numbers, or " : "",
        dimensions == 2 ? "plane" : "volume");
  }
  if (dimensions == 3 && !has('Z') && (axes.size() < 3 || (has('Y') && axes[0].size == 1))) {
    throw DataError("{} is one plane ({}), but patch_size is 3D: give patch_size two numbers.",
                    mask.file, shape_of(mask.axes));
  }
  std::vector<std::string> namings;
  list_namings(axes, std::string_view("ZYX").substr(3 - dimensions), "", namings);
  if (namings.empty()) {
    throw DataError("{} ({}) does not have the axes of a {}D mask: save it again as {}.", mask.file,
                    shape_of(mask.axes), dimensions, dimensions == 2 ? "YX" : "ZYX");
  }
  return make_reading(axes, takes_order ? image_order : namings.back());
}

void refuse_time_series(const NamedAxes& file) {
  for (const Axis& axis : file.axes) {
    if (axis.name != 'T' || axis.size == 1) continue;
    throw DataError(
        "{} has {} time points: save each to a file of its own or, if they are really "
        "Z planes, {}.",
        file.file, axis.size, kNameAxes);
  }
}

// Gives the configured names to a file that leaves some open.
std::vector<Axis> with_configured_names(const NamedAxes& image, const std::string& configured) {
  std::vector<Axis> axes = image.axes;
  if (axes.size() != configured.size()) axes = squeezed(axes);
  bool agrees = axes.size() == configured.size();
  for (size_t i = 0; agrees && i < axes.size(); ++i) {
    agrees = axes[i].name == configured[i] || axes[i].name == Axis::kUnnamed ||
             axes[i].name == Axis::kSamples;
    axes[i].name = configured[i];
  }
  if (!agrees) {
    throw DataError(
        "{} is {}, which does not fit data.axes: {}. Correct that key or, as the "
        "file's own names win, {}.",
        image.file, named_shape_of(image.axes), configured, kNameAxes);
  }
  return axes;
}

}  // namespace

bool Reading::in_order() const {
  int64_t expected = 1;
  for (int axis = 3; axis >= 0; --axis) {
    const int size = axis == 3 ? channels : shape[axis];
    if (size > 1 && strides[axis] != expected) return false;
    expected *= size;
  }
  return true;
}

PairReading read_axes(const NamedAxes& image, const NamedAxes& mask, int dimensions,
                      const std::string& configured) {
  refuse_time_series(image);
  refuse_time_series(mask);
  const std::vector<Axis> axes =
      squeezed(configured.empty() ? image.axes : with_configured_names(image, configured));
  std::string image_order;
  for (const Axis& axis : axes) {
    if (axis.name == 'Z' || axis.name == 'Y' || axis.name == 'X') image_order += axis.name;
  }
  const Reading mask_reading = read_mask_axes(mask, dimensions, image_order);

  std::vector<std::string> fits;
  list_namings(axes, dimensions == 2 ? "YXC" : "ZYXC", "", fits);
  std::erase_if(fits, [&](const std::string& names) {
    return make_reading(axes, names).shape != mask_reading.shape;
  });
  const auto unlikely = [&](const std::string& names) {
    return takes_samples_as_space(axes, names);
  };
  if (!std::all_of(fits.begin(), fits.end(), unlikely)) std::erase_if(fits, unlikely);

  if (fits.empty() && shape_of(axes) == shape_of(mask.axes)) {
    throw DataError("{} is {} but {} is {}: if the image's pages are Z planes, {}.", mask.file,
                    named_shape_of(mask.axes), image.file, named_shape_of(axes), kNameAxes);
  }
  if (fits.empty()) {
    throw DataError("{} is {} but {} is {}: export the mask at the image's size{}.", mask.file,
                    named_shape_of(mask.axes), image.file, named_shape_of(image.axes),
                    configured.empty() ? "" : ", or correct data.axes");
  }
  if (fits.size() > 1) {
    throw DataError("{} ({}) fits its mask both as {} and as {}: set data.axes to one of them.",
                    image.file, shape_of(image.axes), fits[0], fits[1]);
  }
  return {make_reading(axes, fits[0]), mask_reading};
}

}  // namespace starfeed
