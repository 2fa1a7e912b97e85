#include "server/loading/outlines/outlines_beside.h"

#include <algorithm>

#include "server/loading/outlines/canvas.h"
#include "server/loading/outlines/read_outlines.h"

namespace starfeed {

OutlinesBeside::OutlinesBeside(const FilePair& files, const RawArray& image, int dimensions)
    : files_(files), outlined_({files.name, files.image, files.outlines_beside}) {
  if (outlined_.mask.empty()) return;
  outlined_.options.axes = files.options.axes;
  Annotations annotations = read_outlines(
      outlined_, annotation_format(outlined_.mask).value_or(AnnotationFormat::kGeoJson));
  annotations.settle_polygons(true);
  const auto is_box = [](const Annotation& each) { return each.kind == Annotation::Kind::kBox; };
  if (std::ranges::all_of(annotations.all, is_box)) return;
  outlined_ = AnnotatedPair(outlined_, std::make_shared<Annotations>(std::move(annotations)));
  try {
    frames_ = outlined_frames(outlined_, CanvasAxes(outlined_, image).canvas(), dimensions);
  } catch (const DataError&) {
    refuse();
  }
}

void OutlinesBeside::refuse() const {
  const auto glob_for = [&](const std::filesystem::path& file) {
    const std::string name = file.filename();
    const std::string stem = files_.image.stem();
    return fmt::format(
        "*{}", name.starts_with(stem) ? name.substr(stem.size()) : file.extension().string());
  };
  throw DataError(
      "{} and {} both label {}, and they differ. Move the one that is out of date away, or pick "
      "the other by a glob in data.masks, which ends as in {} or {}.",
      files_.mask.string(), outlined_.mask.string(), files_.image.string(), glob_for(files_.mask),
      glob_for(outlined_.mask));
}

void OutlinesBeside::compare(int64_t frame, const Mask& mask) const {
  const auto outlined = frames_.find(frame);
  if (outlined == frames_.end()) return;
  int64_t overlaps = 0;
  const Buffer<int32_t> labels = outlined->second.paint({{}, mask.shape}, overlaps);
  std::map<int32_t, int64_t> areas;  // Of the outlines that no object has matched yet.
  for (const int32_t id : labels) {
    if (id > 0) ++areas[id];
  }
  const Buffer<Run> runs = mask.runs();
  ComponentFinder finder;
  for (const Component& object : finder.whole_objects(runs)) {
    std::map<int32_t, int64_t> shared;
    int64_t pixels = 0;
    for (const uint32_t i : object.runs) {
      for_each_pixel(runs[i].box(), [&](const Vec3& at) {
        if (const int32_t id = labels[flat_index(mask.shape, at[kZ], at[kY], at[kX])]; id > 0)
          ++shared[id];
        ++pixels;
      });
    }
    // Cellpose's outlines join the centres of the rim's pixels, and a speck or a line has none.
    const Vec3 shape = object.box.shape();
    const int64_t rim = int64_t{2} * shape[kZ] * (shape[kY] + shape[kX]);
    const auto best =
        std::ranges::max_element(shared, {}, [](const auto& entry) { return entry.second; });
    if (best == shared.end() && 2 * pixels <= rim) continue;
    if (best == shared.end() || !areas.contains(best->first) ||
        pixels + areas[best->first] - 2 * best->second > rim)
      refuse();
    areas.erase(best->first);
  }
  if (!areas.empty()) refuse();
}

}  // namespace starfeed
