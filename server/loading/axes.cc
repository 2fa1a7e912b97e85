#include "server/loading/axes.h"

#include <algorithm>
#include <functional>

#include "server/common/errors.h"

namespace starfeed {
namespace {

using AxisList = std::vector<Axis>;

constexpr std::string_view kRoles = "TZYXC";

bool is_open(const Axis& axis) {
  return axis.name == Axis::kUnnamed || axis.name == Axis::kSamples;
}

bool has(const AxisList& axes, char name) {
  return std::any_of(axes.begin(), axes.end(), [&](const Axis& axis) { return axis.name == name; });
}

AxisList squeezed(AxisList axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.size == 1; });
  return axes;
}

std::string shape_of(const AxisList& axes) {
  std::vector<int> sizes;
  for (const Axis& axis : axes) {
    if (axis.size > 1 || axis.name == 'Y' || axis.name == 'X') sizes.push_back(axis.size);
  }
  return sizes.empty() ? "1" : format_shape(sizes);
}

// With the file's names for its axes, where they may explain a mismatch: "6x20x23 (CYX)".
std::string named_shape_of(const AxisList& axes) {
  std::string names;
  for (const Axis& axis : squeezed(axes)) names += axis.name;
  const bool telling = names.find_first_of("TZC") != std::string::npos;
  return shape_of(axes) + (telling ? " (" + names + ")" : "");
}

// A letter of kRoles for each axis, and what follows from that.
struct Candidate {
  Candidate(const AxisList& axes, std::string letters, int dimensions) : names(std::move(letters)) {
    std::array<AxisLayout::Outer, 2> outer{{{1, 0}, {1, 0}}};
    int64_t stride = 1;
    for (size_t i = axes.size(); i-- > 0; stride *= axes[i].size) {
      const size_t role = kRoles.find(names[i]);
      if (names[i] == 'T' || (names[i] == 'Z' && dimensions == 2)) {
        outer[role] = {axes[i].size, stride};
      } else {
        (names[i] == 'C' ? reading.channels : reading.shape[role - 1]) = axes[i].size;
        reading.strides[role - 1] = stride;
      }
      takes_samples_as_space =
          takes_samples_as_space || (axes[i].name == Axis::kSamples && names[i] != 'C');
    }
    std::copy_if(outer.begin(), outer.end(), std::back_inserter(reading.frames),
                 [](const auto& o) { return o.size > 1; });
  }

  bool fits(const AxisLayout& other) const {
    const auto same_size = [](const auto& a, const auto& b) { return a.size == b.size; };
    return reading.shape == other.shape &&
           std::equal(reading.frames.begin(), reading.frames.end(), other.frames.begin(),
                      other.frames.end(), same_size);
  }

  std::string names;
  AxisLayout reading;
  bool colour_is_doubtful = false;      // The channels may as well be objects, or kinds of them.
  bool takes_samples_as_space = false;  // A weak sign: they are channels unless nothing else fits.
};

// Every naming of the axes that agrees with the names that the file gives. Unnamed axes other than
// the channels go in the order T, Z, Y, X, and any of them may be missing, having had length one.
// The last naming has the latest roles.
void list_namings(const AxisList& axes, std::string_view roles, const std::string& so_far,
                  std::vector<std::string>& namings) {
  if (so_far.size() == axes.size()) {
    namings.push_back(so_far);
    return;
  }
  const Axis& axis = axes[so_far.size()];
  for (const char role : roles) {
    const auto comes_later = [&](char earlier) {
      return earlier != 'C' && kRoles.find(earlier) > kRoles.find(role);
    };
    const bool in_order = role == 'C' || std::none_of(so_far.begin(), so_far.end(), comes_later);
    if (so_far.find(role) == std::string::npos && (is_open(axis) ? in_order : axis.name == role)) {
      list_namings(axes, roles, so_far + role, namings);
    }
  }
}

// For data.mask_axes, where a mask's channels or time points are really its planes.
std::string as_stack(const AxisList& axes) {
  const bool trails = axes.back().name == 'C' || (is_open(axes.back()) && axes.back().size <= 4);
  return axes.size() > 3 ? (trails ? "TYXZ" : "TZYX") : (trails ? "YXZ" : "ZYX");
}

// A length-one axis that has no name counts only where the patch needs it.
AxisList significant_axes(AxisList axes, int dimensions) {
  if (axes.size() > 2 && axes.back() == Axis{Axis::kUnnamed, 1}) axes.pop_back();  // One channel.
  std::erase_if(axes, [&](const Axis& axis) {
    return axis.size == 1 && axis.name != 'Y' && axis.name != 'X' && axis.name != Axis::kUnnamed;
  });
  for (auto axis = axes.begin(); axis != axes.end() && std::ssize(axes) > dimensions;) {
    axis = *axis == Axis{Axis::kUnnamed, 1} ? axes.erase(axis) : axis + 1;
  }
  return axes;
}

// With a colour axis, without one, or both. `image_order` is what the image names, but for
// channels.
std::vector<Candidate> mask_candidates(const NamedAxes& mask, const ReadOptions& options,
                                       int dimensions, const std::string& image_order) {
  const AxisList axes = significant_axes(
      with_configured_names(mask, options.mask_axes, "data.mask_axes"), dimensions);
  const bool in_image_order = std::ssize(axes) >= dimensions && axes.size() == image_order.size() &&
                              std::all_of(axes.begin(), axes.end(), is_open) &&
                              (dimensions == 2 || image_order.find('Z') != std::string::npos);
  if (in_image_order) return {{axes, image_order, dimensions}};

  const auto colour = std::find_if(axes.begin(), axes.end(), [&](const Axis& axis) {
    const bool trails = &axis == &axes.back() && axis.name == Axis::kUnnamed && axis.size <= 4 &&
                        axes.size() > 2 && (std::ssize(axes) > dimensions || axis.size == 3);
    return axis.name == Axis::kSamples || axis.name == 'C' ||
           (trails && options.mask_axes.empty() && axis.size > 1);
  });
  // Only a thin stack that tifffile took for colour planes can have another axis in its samples.
  const bool may_be_space = colour != axes.end() && colour->name == Axis::kSamples &&
                            !has(axes, 'Y') && colour + 1 != axes.end();
  const bool may_be_colour =
      colour != axes.end() && colour->size <= 4 && mask.value_bytes <= (may_be_space ? 1 : 2) &&
      (colour->name == Axis::kSamples ||
       (colour->size > 2 && (colour->name != 'C' || !options.mask_axes.empty())));
  if (colour != axes.end() && !may_be_space && !may_be_colour) {
    throw DataError(
        "{} has channels ({}), but a mask has one id per pixel, so objects cannot overlap: export "
        "one grey label image, or say what each holds in data.mask_channels. If they are really "
        "planes, set data.mask_axes: {}.",
        mask.file, named_shape_of(mask.axes), as_stack(axes));
  }
  std::vector<Candidate> candidates;
  for (const bool coloured : {false, true}) {
    if (coloured ? !may_be_colour : colour != axes.end() && !may_be_space) continue;
    AxisList rest = axes;
    if (coloured) rest.erase(rest.begin() + (colour - axes.begin()));
    if (dimensions == 3 && !has(rest, 'Z') &&
        (rest.size() < 3 || has(rest, 'T') + 2 == std::ssize(rest) ||
         (has(rest, 'Y') && rest[0].size == 1)))
      continue;
    std::vector<std::string> namings;
    list_namings(rest, "TZYX", "", namings);
    if (namings.empty()) {
      throw DataError("{} ({}) has more axes than a mask, which is TZYX at most: save it again.",
                      mask.file, named_shape_of(mask.axes));
    }
    std::string& names = namings.back();
    if (coloured) names.insert(names.begin() + (colour - axes.begin()), 'C');
    candidates.emplace_back(axes, names, dimensions).colour_is_doubtful =
        coloured && (may_be_space || (colour->name == Axis::kUnnamed && mask.value_bytes > 1));
  }
  if (candidates.empty()) {
    throw DataError("{} is one plane ({}){}, but patch_size is 3D: give patch_size two numbers{}.",
                    mask.file, shape_of(mask.axes), has(axes, 'T') ? " at each time point" : "",
                    has(axes, 'T') ? " or, if those are Z planes, set data.mask_axes: ZYX" : "");
  }
  return candidates;
}

std::vector<Candidate> fitting(const std::vector<Candidate>& images, const AxisLayout& mask) {
  std::vector<Candidate> fits;
  for (auto image = images.rbegin(); image != images.rend(); ++image) {
    const auto same = [&](const Candidate& other) { return other.reading == image->reading; };
    if (image->fits(mask) && std::none_of(fits.begin(), fits.end(), same))
      fits.insert(fits.begin(), *image);
  }
  const auto unlikely = std::mem_fn(&Candidate::takes_samples_as_space);
  if (!std::all_of(fits.begin(), fits.end(), unlikely)) std::erase_if(fits, unlikely);
  return fits;
}

[[noreturn]] void refuse_misfit(const NamedAxes& image, const std::vector<Candidate>& images,
                                const NamedAxes& mask, const Candidate& candidate,
                                const ReadOptions& options) {
  const AxisLayout& reading = candidate.reading;
  const auto is_transposed = [&](char axis) {
    return fmt::format(
        "the mask looks transposed. Save it in the image's order or, if all masks are so, set "
        "data.mask_axes: {}",
        with_swapped(candidate.names, axis, 'X'));
  };
  const auto fits_after = [&](const auto& change) {
    AxisLayout changed = reading;
    change(changed);
    return !fitting(images, changed).empty();
  };
  std::string remedy = fmt::format("export the mask at the image's size{}",
                                   options.axes.empty() ? "" : ", or correct data.axes");
  if (shape_of(image.axes) == shape_of(mask.axes)) {
    remedy = fmt::format("if the image's pages are Z planes, set data.axes: {}", candidate.names);
    if (has(squeezed(image.axes), 'C') || options.axes.find('C') != std::string::npos)
      remedy += ". If the mask has a plane for each channel, keep only the one that is drawn in";
  } else if (fits_after([](AxisLayout& r) { std::swap(r.shape[kY], r.shape[kX]); })) {
    remedy = is_transposed('Y');
  } else if (fits_after([](AxisLayout& r) { std::swap(r.shape[kZ], r.shape[kX]); })) {
    remedy = is_transposed('Z');
  } else if (!reading.frames.empty() &&
             fits_after([](AxisLayout& r) { r.frames.erase(r.frames.begin()); })) {
    remedy = "if its pages are objects, merge them into one label image, as objects cannot overlap";
  } else if (mask.axes.size() > 2 && mask.axes.back().name == Axis::kUnnamed &&
             mask.axes.back().size <= 16 && mask.axes.rbegin()[1].size > 16) {
    remedy += ". If its last axis has channels, say what each holds in data.mask_channels";
  }
  throw DataError("{} is {} but {} is {}: {}.", mask.file, named_shape_of(mask.axes), image.file,
                  named_shape_of(image.axes), remedy);
}

void pick_colours(const NamedAxes& image, Colours colours, AxisLayout& reading) {
  if (reading.channels != 1 && reading.channels != 3) {
    throw DataError(
        "{} has {} channels, so it is neither grey nor RGB: list it in data.sources, with the "
        "numbers of its channels in place of {}.",
        image.file, reading.channels, colours == Colours::kGrey ? "grey" : "rgb");
  }
  if (colours == Colours::kRgb && reading.channels == 1) reading.picked = {0, 0, 0};
  reading.is_averaged = colours == Colours::kGrey && reading.channels == 3;
}

}  // namespace

AxisList with_configured_names(const NamedAxes& file, const std::string& configured,
                               std::string_view key) {
  if (configured.empty()) return file.axes;
  const auto agrees = [](const Axis& axis, char name) {
    return is_open(axis) || axis.name == name;
  };
  // An axis of length one, which a reader may have added, takes a name only if all others agree.
  AxisList axes =
      std::ranges::equal(file.axes, configured, agrees) ? file.axes : squeezed(file.axes);
  if (axes.size() != configured.size()) {
    throw DataError(
        "{} is {}, which does not fit {}: {}. Give that key a letter for each of its {} axes or, "
        "where the files differ, list them in data.sources, each with its own.",
        file.file, named_shape_of(file.axes), key, configured, axes.size());
  }
  for (size_t i = 0; i < axes.size(); ++i) axes[i].name = configured[i];
  return axes;
}

std::string with_swapped(std::string axes, char one, char other) {
  for (char& name : axes) name = name == one ? other : name == other ? one : name;
  return axes;
}

PairAxisLayout read_axes(const NamedAxes& image, const NamedAxes& mask, int dimensions,
                         const ReadOptions& options) {
  const AxisList axes = squeezed(with_configured_names(image, options.axes, "data.axes"));
  std::string image_order;
  for (const Axis& axis : axes) {
    if (!is_open(axis) && axis.name != 'C') image_order += axis.name;
  }
  std::vector<std::string> namings;
  list_namings(axes, kRoles, "", namings);
  std::vector<Candidate> images;
  images.reserve(namings.size());
  for (const std::string& names : namings) images.emplace_back(axes, names, dimensions);

  const std::vector<Candidate> masks = mask_candidates(mask, options, dimensions, image_order);
  std::vector<std::pair<Candidate, const Candidate*>> fits;
  for (const Candidate& candidate : masks) {
    for (Candidate& fit : fitting(images, candidate.reading))
      fits.emplace_back(std::move(fit), &candidate);
  }
  if (fits.empty()) refuse_misfit(image, images, mask, masks[0], options);
  if (fits.front().second != fits.back().second) {
    throw DataError(
        "{} ({}) fits its image both as {}, a stack, and as {}, in colour: set data.mask_axes to "
        "one of them.",
        mask.file, shape_of(mask.axes), masks[0].names, masks[1].names);
  }
  if (fits[0].second->colour_is_doubtful) {
    throw DataError(
        "{} ({}) has several planes for one image: merge them into one label image, as objects "
        "cannot overlap. If they are colours, set data.mask_axes to {}.",
        mask.file, shape_of(mask.axes), fits[0].second->names);
  }
  if (fits.size() > 1) {
    throw DataError("{} ({}) fits its mask both as {} and as {}: set data.axes to one of them.",
                    image.file, shape_of(image.axes), fits[0].first.names, fits[1].first.names);
  }
  AxisLayout reading = fits[0].first.reading;
  for (const int channel : options.channels) {
    if (channel < reading.channels) continue;
    throw DataError("{} has {}, but data.channels asks for channel {}: count them from 0.",
                    image.file, count_of(reading.channels, "channel"), channel);
  }
  reading.picked = options.channels;
  if (options.colours != Colours::kAsStored) pick_colours(image, options.colours, reading);
  if (!reading.picked.empty()) reading.channels = static_cast<int>(reading.picked.size());
  return {reading, fits[0].second->reading, fits[0].second->names};
}

}  // namespace starfeed
