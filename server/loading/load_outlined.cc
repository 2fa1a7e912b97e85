#include "server/loading/load_outlined.h"

#include <algorithm>

#include "server/common/disjoint_boxes.h"
#include "server/formats/readers.h"
#include "server/loading/finish_frame.h"
#include "server/loading/image_orientation.h"
#include "server/loading/mask_forms.h"
#include "server/loading/mask_warnings.h"
#include "server/loading/outlines/canvas.h"
#include "server/loading/partial_masks.h"
#include "server/loading/read_image.h"

namespace starfeed {
namespace {

// Both count the pixels of one plane.
constexpr int64_t kLargestWholeWithRegions = int64_t{4096} * 4096;
constexpr int64_t kLargestWhole = int64_t{16384} * 16384;
constexpr size_t kMostWindows = 4096;

// What is known from the image's header.
struct Plan {
  Plan(const AnnotatedPair& files, int dimensions)
      : header(read_image(files, {.with_values = false})),
        as_shown(is_labelled_as_shown(files, header, files.annotations->shape)),
        axes(files,
             as_shown ? read_image(files, {.with_values = false, .as_shown = true}) : header),
        frames(outlined_frames(files, axes.canvas(), dimensions)) {
    Box whole{{}, axes.canvas().shape};
    if (dimensions == 2) whole.hi[kZ] = 1;
    const int64_t pixels = int64_t{whole.hi[kY]} * whole.hi[kX];
    is_slide = pixels > kLargestWholeWithRegions &&
               std::ranges::none_of(
                   frames, [](const auto& entry) { return entry.second.regions.outlines.empty(); });
    if (!is_slide && pixels > kLargestWhole) {
      throw DataError(
          "{} is a slide of {}x{}, and all that {} leaves out would be learnt as background: draw "
          "annotations around the parts that are fully labelled, and name them in data.regions.",
          files.image.string(), whole.hi[kY], whole.hi[kX], files.mask.string());
    }
    if (!is_slide) windows = {whole};
    for (const auto& entry : frames) {
      for (const auto& outline : entry.second.regions.outlines) {
        Box box = outline.second->box;
        box.hi[kZ] = whole.hi[kZ];
        if (is_slide) add_window(files, box.intersect(whole));
      }
    }
    std::ranges::sort(windows, {}, &Box::lo);
  }

  // No two overlap, so that no pixel is served twice.
  void add_window(const AnnotatedPair& files, const Box& box) {
    add_joined(box, windows);
    if (windows.size() <= kMostWindows) return;
    throw DataError("{} has over {} regions: check that data.regions does not name the objects.",
                    files.mask.string(), kMostWindows);
  }

  RawArray header;
  bool as_shown;
  CanvasAxes axes;
  std::map<int64_t, OutlinedFrame> frames;
  bool is_slide = false;
  std::vector<Box> windows;
};

void add_labels(const AnnotatedPair& files, const OutlinedFrame& outlined, const Box& window,
                const SizeCheck& check, LoadedFrame& frame) {
  const std::string name = files.mask;
  int64_t overlaps = 0;
  frame.mask = encode_mask(name, outlined.paint(window, overlaps),
                           AxisLayout::plain(window.shape(), 1), std::nullopt, check);
  frame.overlaps = overlaps;
  const bool has_classes = !files.options.class_names.empty();
  std::map<int64_t, int32_t> by_id;
  for (const OutlinedObject& object : outlined.objects) by_id[object.id] = object.class_number;
  std::vector<int32_t> classes{0};
  for (const int64_t id : std::span(frame.mask.ids).subspan(1)) classes.push_back(by_id[id]);
  if (has_classes) frame.classes = {name, classes};
  MaskKind kind = files.options.mask_kind;
  // One outline may stand for all objects of a class, as a label of Labkit's does.
  if (kind == MaskKind::kAuto && !is_class_table(files.classes) && has_many_pieces(frame.mask))
    kind = MaskKind::kPieces;
  if (!is_split_into_pieces(kind)) return;
  Mask values = frame.mask;
  values.ids.assign(classes.begin(), classes.end());
  label_components(frame.mask, kind, check);
  if (has_classes) frame.classes = classes_from_image(name, values, frame.mask);
}

}  // namespace

PairSize measure_outlined(const AnnotatedPair& files, const Preparation& preparation) {
  if (files.has_class_image()) {
    throw DataError("{} has outlines, which take no class image: use data.class_names instead.",
                    files.mask.string());
  }
  const Plan plan(files, preparation.dimensions);
  const Canvas& canvas = plan.axes.canvas();
  const auto planes = static_cast<double>(canvas.times) * canvas.shape[kZ];
  const double channels = plan.header.value_count() / planes / canvas.shape[kY] / canvas.shape[kX];
  const auto value_bytes = static_cast<double>(plan.header.value_bytes());
  double plane_pixels = 0;
  for (const Box& box : plan.windows) plane_pixels += 1.0 * box.shape()[kY] * box.shape()[kX];
  const double frame_pixels = plane_pixels * plan.windows[0].hi[kZ];
  const RawArray first =
      read_image(files, {.with_values = false, .window = plan.axes.window(plan.windows[0])});
  const double read = std::max(first.value_count(), planes * plane_pixels * channels);
  const double pixels = frame_pixels * static_cast<double>(plan.frames.size());
  const double kept_values = pixels * channels;
  const PairSize size{kept_values * std::min(value_bytes, 4.0) + 2 * pixels,
                      2 * read * value_bytes + 9 * frame_pixels,
                      std::ssize(plan.frames) * std::ssize(plan.windows), 0};
  return size_with_parts(files, preparation.parts, size, pixels, 4 * kept_values + 2 * pixels);
}

void load_outlined(const AnnotatedPair& files, const Preparation& preparation,
                   const LoadLimits& limits, const TakeFrame& take_frame) {
  const Plan plan(files, preparation.dimensions);
  std::vector<Window> windows;
  windows.reserve(plan.windows.size());
  for (const Box& box : plan.windows) windows.push_back(plan.axes.window(box));
  std::vector<RawArray> images =
      read_windows(std::bind_front(read_image, std::cref(files)),
                   {.most_bytes = limits.file_bytes, .as_shown = plan.as_shown}, windows);
  FrameFinisher finisher(files, preparation, limits, std::ssize(plan.frames) * std::ssize(windows),
                         take_frame);
  for (const auto& [number, outlined] : plan.frames) {
    const std::vector<OutlinedFrame> by_window = outlined.split(plan.windows);
    std::vector<LoadedFrame> frames;
    for (size_t i = 0; i < images.size(); ++i) {
      LoadedFrame frame{number, plan.windows[i].lo, images[i].voxel_size};
      add_labels(files, by_window[i], plan.windows[i], finisher.size_check(), frame);
      if (plan.is_slide && (by_window[i].regions.outlines.empty() || is_all_ignored(frame.mask)))
        continue;
      const AxisLayout layout = plan.axes.layout_of(images[i], preparation.dimensions);
      frame.pixels =
          prepare_pixels(files.image, images[i].values, layout.frame(number),
                         plan.is_slide ? NormalizeConfig{.divide_by = 1} : files.options.normalize,
                         files.options.nan);
      frames.push_back(std::move(frame));
    }
    if (plan.is_slide) {
      std::vector<std::pair<Pixels*, const Mask*>> parts;
      parts.reserve(frames.size());
      for (LoadedFrame& frame : frames) parts.emplace_back(&frame.pixels, &frame.mask);
      normalise_by_labelled(files.image, parts, files.options.normalize);
    }
    for (LoadedFrame& frame : frames) finisher.finish(std::move(frame));
  }
}

}  // namespace starfeed
