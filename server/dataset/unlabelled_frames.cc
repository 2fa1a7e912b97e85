#include "server/dataset/unlabelled_frames.h"

#include <algorithm>

#include "server/image/image_content.h"

namespace starfeed {
namespace {

bool has_object(const SourceImage& frame) { return frame.mask.object_count() > 0; }

// Of its middle, as the frame may be in the cache.
double structure_in(const SourceImage& frame) {
  constexpr Vec3 kMost{16, 1024, 1024};
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    const int side = std::min(kMost[axis], frame.mask.shape[axis]);
    box.lo[axis] = (frame.mask.shape[axis] - side) / 2;
    box.hi[axis] = box.lo[axis] + side;
  }
  return structure_of({frame.region(box), box});
}

// Where the objects are too faint to show, their count must tell.
bool has_few_and_faint_labels(std::span<const SourceImage> frames) {
  constexpr size_t kMostExamples = 16;
  std::vector<const SourceImage*> labelled;
  for (const SourceImage& frame : frames) {
    if (has_object(frame)) labelled.push_back(&frame);
  }
  if (labelled.empty() || 2 * labelled.size() >= frames.size()) return false;
  std::vector<double> examples;
  for (size_t i = 0; i < labelled.size(); i += ceil_div(labelled.size(), kMostExamples))
    examples.push_back(structure_in(*labelled[i]));
  return least_structure(std::move(examples)) == 0;
}

void mark_frames(const AnnotatedPair& files, std::vector<SourceImage>& frames) {
  // Scripts export a file for each image, drawn on or not. COCO and YOLO also list empty images on
  // purpose.
  const bool lists_empty_images =
      files.format == AnnotationFormat::kCoco || files.format == AnnotationFormat::kYolo;
  const bool is_blank_export = files.annotations && files.annotations->all.empty() &&
                               (!lists_empty_images || files.annotations->skipped > 0);
  const bool has_few_labelled = has_few_and_faint_labels(frames);
  for (SourceImage& frame : frames) {
    if (has_object(frame)) continue;
    const int64_t ignored = frame.ignored_pixels();
    // Somebody has looked at a frame that has a region, or that is ignored in part.
    const bool was_seen = !files.options.regions.empty() || (ignored > 0 && !files.has_outlines());
    // Objects that have bleached are as bright as any once their frame is normalised.
    frame.is_left_out |= files.options.labelled != Labelled::kAuto || is_blank_export ||
                         ignored == volume(frame.mask.shape) ||
                         (!was_seen && (has_few_labelled || structure_in(frame) > 0));
  }
  const int64_t count = std::ranges::count_if(
      frames, [](const SourceImage& frame) { return frame.is_left_out && !has_object(frame); });
  if (count == 0 || files.options.labelled != Labelled::kAuto) return;
  frames[0].warnings.push_back(fmt::format(
      "{} is left out{}, as it seems not to be labelled: if that is background, set data.labelled: "
      "everything",
      files.image.string(),
      frames.size() > 1 ? fmt::format(" in {} of {} frames", count, frames.size()) : ""));
}

}  // namespace

void mark_unlabelled_frames(std::span<LoadedPair> pairs) {
  const auto has_labels = [](const LoadedPair& pair) {
    return std::ranges::any_of(pair.frames, has_object);
  };
  if (std::ranges::none_of(pairs, has_labels)) return;
  for (LoadedPair& pair : pairs) {
    if (pair.files.options.labelled != Labelled::kEverything &&
        !std::ranges::all_of(pair.frames, has_object))
      mark_frames(pair.files, pair.frames);
  }
}

}  // namespace starfeed
