#include "server/loading/outlines/outlined_frames.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace starfeed {
namespace {

std::string called(const Annotation& annotation) {
  return fmt::format("outline {} ({})", annotation.id, annotation.label());
}

void check_size(const AnnotatedPair& files, const Canvas& canvas) {
  const std::array size{canvas.shape[kY], canvas.shape[kX]};
  const std::array stated = files.annotations->shape.value_or(size);
  if (stated == size) return;
  throw DataError(
      "{} was drawn on an image of {}, but {} is {}: use the image as it was then, not resized, "
      "cropped or turned.",
      files.mask.string(), format_shape(stated), files.image.string(), format_shape(size));
}

void check_place(const AnnotatedPair& files, const Annotation& annotation, const Canvas& canvas) {
  if (!annotation.box.intersect({{}, canvas.shape}).empty()) return;
  throw DataError(
      "{}: {} lies at x = {}, y = {}, outside {}, which is {} wide and {} high. It was probably "
      "drawn on the whole slide, or at another resolution: use the image that it was drawn on, "
      "subtract the tile's origin from the coordinates, or remove it.",
      files.mask.string(), called(annotation), annotation.box.lo[kX], annotation.box.lo[kY],
      files.image.string(), canvas.shape[kX], canvas.shape[kY]);
}

// As a range of planes that counts through Z and then time.
std::pair<int64_t, int64_t> planes_of(const AnnotatedPair& files, const Annotation& annotation,
                                      const Canvas& canvas, bool is_region) {
  const Plane& plane = annotation.plane;
  const int64_t depth = canvas.shape[kZ];
  const int64_t count = canvas.times * depth;
  if (plane == Plane() && (is_region || count == 1)) return {0, count};
  if (plane == Plane()) {
    throw DataError(
        "{}: {} names no plane, but {} has {}. If they are channels, set data.axes: CYX. Or else "
        "draw on the stack, and in Fiji give each ROI its position.",
        files.mask.string(), called(annotation), files.image.string(), count);
  }
  // A file whose pages have no names holds a series of either kind.
  const bool is_series =
      std::min<int64_t>(depth, canvas.times) == 1 && std::min(plane.t, plane.z) < 1;
  const int64_t number = plane.page >= 0 ? plane.page / canvas.channel_pages
                         : is_series     ? std::max(plane.t, plane.z)
                                         : std::max(plane.t, 0) * depth + std::max(plane.z, 0);
  if (number >= count || (!is_series && plane.z >= depth)) {
    throw DataError(
        "{}: {} is on plane {}, which {} lacks: use the stack that it was drawn on, or correct "
        "data.axes.",
        files.mask.string(), called(annotation), number + 1, files.image.string());
  }
  return {number, number + 1};
}

[[noreturn]] void refuse_no_region(const AnnotatedPair& files) {
  std::set<std::string_view> labels;
  for (const Annotation& each : files.annotations->all) {
    if (labels.size() < 20) labels.insert(each.label());
  }
  throw DataError(
      "{} has no annotation of the class or name {}, which data.regions asks for; it has [{}]. "
      "Draw one around what is fully labelled, or correct the key.",
      files.mask.string(), fmt::join(files.options.regions, " or "), fmt::join(labels, ", "));
}

template <class Visit>
void for_each_stretch(const OutlinedObject& object, const Box& window, const Visit& visit) {
  for (const auto& [z, outline] : object.outlines) {
    if (outline->box.intersect(window).empty()) continue;
    const auto row = [&area = outline->area](int y) {
      return std::ranges::lower_bound(area, y, {}, &Run::y);
    };
    for (const Run& run : std::span(row(window.lo[kY]), row(window.hi[kY]))) {
      const Box seen = run.box().intersect(window);
      if (seen.empty()) continue;
      visit(flat_index(window.shape(), z, run.y - window.lo[kY], seen.lo[kX] - window.lo[kX]),
            seen.shape()[kX]);
    }
  }
}

// Finds the windows that a box meets, without a look at all of them.
class WindowGrid {
 public:
  explicit WindowGrid(std::span<const Box> windows) : windows_(windows) {
    for (const Box& window : windows) all_.include(window);
    for (size_t i = 0; i < windows.size(); ++i)
      for_each_pixel(tiles_of(windows[i]), [&](const Vec3& tile) { by_tile_[tile].push_back(i); });
  }

  void add_met(const Box& box, std::set<size_t>& met) const {
    if (box.intersect(all_).empty()) return;
    for_each_pixel(tiles_of(box.intersect(all_)), [&](const Vec3& tile) {
      const auto found = by_tile_.find(tile);
      if (found == by_tile_.end()) return;
      for (const size_t i : found->second) {
        if (!windows_[i].intersect(box).empty()) met.insert(i);
      }
    });
  }

 private:
  static Box tiles_of(const Box& box) {
    constexpr int kSide = 1024;
    return {{0, box.lo[kY] / kSide, box.lo[kX] / kSide},
            {1, ceil_div(box.hi[kY], kSide), ceil_div(box.hi[kX], kSide)}};
  }

  std::span<const Box> windows_;
  Box all_;
  std::map<Vec3, std::vector<size_t>> by_tile_;
};

}  // namespace

std::vector<OutlinedFrame> OutlinedFrame::split(std::span<const Box> windows) const {
  if (windows.size() == 1) return {*this};
  const WindowGrid grid(windows);
  std::vector<OutlinedFrame> parts(windows.size(), {{}, {}, regions_cut_objects, is_sparse});
  for (const OutlinedObject& object : objects) {
    std::set<size_t> met;
    for (const auto& outline : object.outlines) grid.add_met(outline.second->box, met);
    for (const size_t i : met) parts[i].objects.push_back(object);
  }
  for (const auto& outline : regions.outlines) {
    std::set<size_t> met;
    grid.add_met(outline.second->box, met);
    for (const size_t i : met) parts[i].regions.outlines.push_back(outline);
  }
  return parts;
}

Buffer<int32_t> OutlinedFrame::paint(const Box& window, int64_t& overlaps) const {
  Buffer<int32_t> labels;
  labels.assign(volume(window.shape()), is_sparse ? -1 : 0);
  overlaps = 0;
  for (const OutlinedObject& object : objects) {
    bool covers = false;
    for_each_stretch(object, window, [&](int64_t first, int count) {
      for (int32_t& label : std::span(labels).subspan(first, count))
        covers |= std::exchange(label, object.id) > 0 && object.id > 0;
    });
    overlaps += covers ? 1 : 0;
  }
  if (regions.outlines.empty()) return labels;
  Buffer<int32_t> within;
  within.assign(labels.size(), -1);
  if (!regions_cut_objects)
    std::ranges::transform(labels, within.begin(), [](int32_t id) { return id > 0 ? id : -1; });
  for_each_stretch(regions, window, [&](int64_t first, int count) {
    std::copy_n(&labels[first], count, &within[first]);
  });
  return within;
}

std::map<int64_t, OutlinedFrame> outlined_frames(const AnnotatedPair& files, const Canvas& canvas,
                                                 int dimensions) {
  check_size(files, canvas);
  const std::vector<Annotation>& all = files.annotations->all;
  // A plane may have been saved from the stack that it was drawn in.
  const bool is_one_plane =
      canvas.times == 1 && canvas.shape[kZ] == 1 &&
      std::ranges::all_of(all, [&](const Annotation& each) { return each.plane == all[0].plane; });
  const int depth = dimensions == 3 ? canvas.shape[kZ] : 1;
  std::map<int64_t, OutlinedFrame> frames;
  if (is_one_plane) frames[0];
  std::map<std::pair<int64_t, std::string_view>, size_t> linked;
  for (size_t i = 0; i < all.size(); ++i) {
    const Annotation& annotation = all[i];
    const auto [role, class_number] = files.uses[i];
    const bool is_stray_mark = annotation.kind == Annotation::Kind::kBox &&
                               annotation.box.intersect({{}, canvas.shape}).empty();
    if (role == OutlineRole::kUnused || is_stray_mark) continue;
    const bool is_region = role == OutlineRole::kRegion || role == OutlineRole::kParent;
    check_place(files, annotation, canvas);
    const auto [first, end] = is_one_plane ? std::pair<int64_t, int64_t>(0, 1)
                                           : planes_of(files, annotation, canvas, is_region);
    for (int64_t plane = first; plane < end; ++plane) {
      OutlinedFrame& frame = frames[plane / depth];
      frame.is_sparse |= annotation.kind == Annotation::Kind::kBackground;
      OutlinedObject* object = &frame.regions;
      if (!is_region) {
        size_t place = frame.objects.size();
        if (dimensions == 3 && role == OutlineRole::kObject && !annotation.object.empty())
          place = linked.try_emplace({plane / depth, annotation.object}, place).first->second;
        const int32_t id = role == OutlineRole::kObject       ? annotation.id
                           : role == OutlineRole::kBackground ? 0
                                                              : -1;
        const bool lies_below = role != OutlineRole::kObject && role != OutlineRole::kIgnored;
        if (place == frame.objects.size()) frame.objects.push_back({id, class_number, lies_below});
        object = &frame.objects[place];
      }
      object->pixels += annotation.pixels;
      object->outlines.emplace_back(plane % depth, &annotation);
    }
  }
  if (!files.options.regions.empty()) {
    // A region that names no plane is for those that were drawn on.
    std::erase_if(frames, [&](const auto& entry) {
      const auto& regions = entry.second.regions.outlines;
      return regions.empty() ||
             (!is_one_plane && entry.second.objects.empty() && regions[0].second->plane == Plane());
    });
    if (frames.empty()) refuse_no_region(files);
  }
  if (frames.empty()) {
    throw DataError("{} has no outline on any plane of {}: draw some, or remove both files.",
                    files.mask.string(), files.image.string());
  }
  for (auto& entry : frames) {
    OutlinedFrame& frame = entry.second;
    std::ranges::stable_sort(frame.objects, std::greater(), [](const OutlinedObject& object) {
      return std::pair(object.lies_below, object.pixels);
    });
    frame.regions_cut_objects = !files.options.regions.empty();
    frame.is_sparse |= files.options.labelled == Labelled::kObjects;
  }
  return frames;
}

}  // namespace starfeed
