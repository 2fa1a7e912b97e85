#include "server/data/drawn_objects.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "kernels/plan/sample_plan.h"

namespace starfeed {
namespace {

std::string called(const Annotation& annotation) {
  return fmt::format("outline {} ({})", annotation.id, annotation.label());
}

void check_size(const FilePair& files, const Canvas& canvas) {
  const std::array own{canvas.shape[kY], canvas.shape[kX]};
  const std::array stated = files.annotations->shape.value_or(own);
  if (stated == own) return;
  throw DataError(
      "{} was drawn on an image of {}, but {} is {}: use the image as it was then, not resized, "
      "cropped or turned by its EXIF tag.",
      files.mask.string(), format_shape(stated), files.image.string(), format_shape(own));
}

void check_place(const FilePair& files, const Annotation& annotation, const Canvas& canvas) {
  if (!annotation.box.intersect({{}, canvas.shape}).empty()) return;
  throw DataError(
      "{}: {} lies at x = {}, y = {}, outside {}, which is {} wide and {} high. It was probably "
      "drawn on the whole slide, or at another resolution: use the image that it was drawn on, "
      "subtract the tile's origin from the coordinates, or remove it.",
      files.mask.string(), called(annotation), annotation.box.lo[kX], annotation.box.lo[kY],
      files.image.string(), canvas.shape[kX], canvas.shape[kY]);
}

// As a range of planes that counts through Z and then time.
std::pair<int64_t, int64_t> planes_of(const FilePair& files, const Annotation& annotation,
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

[[noreturn]] void refuse_no_region(const FilePair& files) {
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
void for_each_stretch(const DrawnObject& object, const Box& window, const Visit& visit) {
  for (const auto& [z, outline] : object.outlines) {
    if (outline->box.intersect(window).empty()) continue;
    for (const Run& run : outline->area) {
      const Box seen = run.box().intersect(window);
      if (seen.empty()) continue;
      visit(flat_index(window.shape(), z, run.y - window.lo[kY], seen.lo[kX] - window.lo[kX]),
            seen.shape()[kX]);
    }
  }
}

}  // namespace

DrawnUse use_of(const Annotation& annotation, const ReadOptions& options) {
  using Kind = Annotation::Kind;
  const auto fits = [&](const std::string& word) { return annotation.is_called(word); };
  if (annotation.kind == (options.cell_part == CellPart::kCell ? Kind::kNucleus : Kind::kCell))
    return {DrawnAs::kOtherPart, 0};
  if (annotation.kind == Kind::kBackground) return {DrawnAs::kBackground, 0};
  if (std::ranges::any_of(options.regions, fits)) return {DrawnAs::kRegion, 0};
  const std::vector<std::string>& names = options.class_names;
  if (const auto name = std::ranges::find_if(names, fits); name != names.end())
    return {DrawnAs::kObject, static_cast<int32_t>(name - names.begin()) + 1};
  if (fits("Ignore*") || fits("Ignore")) return {DrawnAs::kIgnored, 0};
  const bool is_kept = names.empty() || annotation.label() == kUnclassified;
  return {is_kept ? DrawnAs::kObject : DrawnAs::kLeftOut, kNoClass};
}

Buffer<int32_t> DrawnFrame::paint(const Box& window, int64_t& overlaps) const {
  // Once Labkit's background is drawn, the rest is not known.
  const bool is_sparse = std::ranges::count(objects, 0, &DrawnObject::id) > 0;
  Buffer<int32_t> labels;
  labels.assign(volume(window.shape()), is_sparse ? -1 : 0);
  overlaps = 0;
  for (const DrawnObject& object : objects) {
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
  for_each_stretch(regions, window, [&](int64_t first, int count) {
    std::copy_n(&labels[first], count, &within[first]);
  });
  return within;
}

std::map<int64_t, DrawnFrame> drawn_frames(const FilePair& files, const Canvas& canvas,
                                           int dimensions) {
  check_size(files, canvas);
  const std::vector<Annotation>& all = files.annotations->all;
  // A plane may have been saved from the stack that it was drawn in.
  const bool is_one_plane =
      canvas.times == 1 && canvas.shape[kZ] == 1 &&
      std::ranges::all_of(all, [&](const Annotation& each) { return each.plane == all[0].plane; });
  const int depth = dimensions == 3 ? canvas.shape[kZ] : 1;
  std::map<int64_t, DrawnFrame> frames;
  if (is_one_plane) frames[0];
  std::map<std::pair<int64_t, std::string_view>, size_t> linked;
  for (const Annotation& annotation : all) {
    const auto [as, class_number] = use_of(annotation, files.options);
    if (as == DrawnAs::kOtherPart) continue;
    check_place(files, annotation, canvas);
    const auto [first, end] = is_one_plane
                                  ? std::pair<int64_t, int64_t>(0, 1)
                                  : planes_of(files, annotation, canvas, as == DrawnAs::kRegion);
    for (int64_t plane = first; plane < end; ++plane) {
      DrawnFrame& frame = frames[plane / depth];
      if (as == DrawnAs::kLeftOut) continue;
      DrawnObject* object = &frame.regions;
      if (as != DrawnAs::kRegion) {
        size_t place = frame.objects.size();
        if (dimensions == 3 && !annotation.object.empty())
          place = linked.try_emplace({plane / depth, annotation.object}, place).first->second;
        const int32_t id = as == DrawnAs::kObject    ? annotation.id
                           : as == DrawnAs::kIgnored ? -1
                                                     : 0;
        if (place == frame.objects.size()) frame.objects.push_back({id, class_number});
        object = &frame.objects[place];
      }
      object->pixels += annotation.pixels;
      object->outlines.emplace_back(plane % depth, &annotation);
    }
  }
  if (!files.options.regions.empty()) {
    // A region that names no plane is for those that were drawn on.
    std::erase_if(frames, [&](const auto& entry) {
      const auto& own = entry.second.regions.outlines;
      return own.empty() ||
             (!is_one_plane && entry.second.objects.empty() && own[0].second->plane == Plane());
    });
    if (frames.empty()) refuse_no_region(files);
  }
  if (frames.empty()) {
    throw DataError("{} has no outline on any plane of {}: draw some, or remove both files.",
                    files.mask.string(), files.image.string());
  }
  for (auto& entry : frames)
    std::ranges::stable_sort(entry.second.objects, std::greater(), &DrawnObject::pixels);
  return frames;
}

}  // namespace starfeed
