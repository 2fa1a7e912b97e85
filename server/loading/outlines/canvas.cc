#include "server/loading/outlines/canvas.h"

#include <algorithm>

namespace starfeed {
namespace {

constexpr int kMostUnnamedChannels = 4;

// The letters that the file or the config gives.
std::string given_names(const AnnotatedPair& files, const RawArray& image) {
  const std::vector<Axis> given =
      with_configured_names({files.image, image.axes}, files.options.axes, "data.axes");
  std::string names;
  auto next = given.begin();
  for (const Axis& axis : image.axes) {
    const bool is_dropped = given.size() < image.axes.size() && axis.size == 1;
    const char name = is_dropped ? Axis::kUnnamed : next++->name;
    const bool counts = axis.size > 1 || name == 'Y' || name == 'X';
    names += !counts ? Axis::kUnnamed : name == Axis::kSamples ? 'C' : name;
  }
  return names;
}

}  // namespace

CanvasAxes::CanvasAxes(const AnnotatedPair& files, const RawArray& image)
    : files_(files), names_(given_names(files, image)) {
  const auto has = [&](char name) { return names_.find(name) != std::string::npos; };
  std::vector<size_t> open;
  for (size_t i = 0; i < names_.size(); ++i) {
    if (names_[i] == Axis::kUnnamed && image.axes[i].size > 1) open.push_back(i);
  }
  const auto give = [&](char name) {
    if (has(name) || open.empty()) return;
    names_[open.back()] = name;
    open.pop_back();
  };
  const auto next_is_short = [&] { return image.axes[open.back()].size <= kMostUnnamedChannels; };
  if (!has('X') && open.size() > 2 && next_is_short()) give('C');
  give('X');
  give('Y');
  // A few pages are channels, unless something is drawn on a later one.
  const bool names_planes =
      files.annotations && std::ranges::any_of(files.annotations->all, [](const Annotation& each) {
        return std::max({each.plane.t, each.plane.z, each.plane.page}) > 0;
      });
  if (open.size() == 1 && next_is_short() && (!names_planes || has('Z'))) give('C');
  if (open.size() == 1) give(has('Z') ? 'T' : 'Z');
  if (!open.empty() || !has('Y') || !has('X') || std::ranges::count(names_, 'C') > 1) {
    throw DataError("{} does not say what its axes are: name them in data.axes, as in ZCYX.",
                    files.image.string());
  }
  const auto size = [&](char name) { return has(name) ? image.axes[names_.find(name)].size : 1; };
  const bool has_channel_pages = has('C') && image.axes[names_.find('C')].name != Axis::kSamples &&
                                 names_.find('C') < names_.find('Y');
  canvas_ = {size('T'), {size('Z'), size('Y'), size('X')}, has_channel_pages ? size('C') : 1};
}

AxisLayout CanvasAxes::layout_of(const RawArray& image, int dimensions) const {
  NamedAxes named{files_.image, image.axes};
  NamedAxes labels{files_.mask.empty() ? files_.image : files_.mask, {}};
  for (size_t i = 0; i < names_.size(); ++i) {
    named.axes[i].name = names_[i];
    if (names_[i] != Axis::kUnnamed && names_[i] != 'C') labels.axes.push_back(named.axes[i]);
  }
  ReadOptions options = files_.options;
  options.axes = options.mask_axes = "";
  return read_axes(named, labels, dimensions, options).image;
}

}  // namespace starfeed
