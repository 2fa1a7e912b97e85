#include "server/pipeline/unlabelled_frames.h"

#include <algorithm>
#include <map>

#include "server/data/brightness.h"

namespace starfeed {
namespace {

bool has_object(const SourceImage& frame) { return frame.mask.object_count() > 0; }

// It is small, as the frame may be in the cache.
ImageBox part_around(const SourceImage& frame, const Vec3& pixel) {
  constexpr Vec3 kMost{16, 512, 512};
  Box box;
  for (int axis = 0; axis < 3; ++axis) {
    const int side = std::min(kMost[axis], frame.mask.shape[axis]);
    box.lo[axis] = std::clamp(pixel[axis] - side / 2, 0, frame.mask.shape[axis] - side);
    box.hi[axis] = box.lo[axis] + side;
  }
  return {frame.region(box), box};
}

std::optional<ObjectBrightness> brightness_in(std::span<const SourceImage* const> labelled) {
  constexpr size_t kMostFrames = 8;
  std::vector<ImageBox> parts;
  for (size_t i = 0; i < labelled.size(); i += ceil_div(labelled.size(), kMostFrames))
    parts.push_back(part_around(*labelled[i], labelled[i]->places[1].pixel));
  return ObjectBrightness::measure(parts);
}

// `others` is of the other files' objects.
void mark_frames(const FilePair& files, std::vector<SourceImage>& frames,
                 const std::optional<ObjectBrightness>& others) {
  std::vector<const SourceImage*> labelled;
  for (const SourceImage& frame : frames) {
    if (has_object(frame)) labelled.push_back(&frame);
  }
  const std::optional<ObjectBrightness> brightness =
      labelled.empty() ? others : brightness_in(labelled);
  // Scripts export a file for each image, drawn on or not. COCO also lists empty images on purpose.
  const bool is_blank_export =
      files.annotations && files.annotations->all.empty() &&
      (files.format != AnnotationFormat::kCoco || files.annotations->skipped > 0);
  const bool has_few_labelled = !labelled.empty() && 2 * labelled.size() < frames.size();
  for (SourceImage& frame : frames) {
    if (has_object(frame)) continue;
    if (files.options.labelled != Labelled::kAuto || is_blank_export ||
        frame.ignored_pixels() == volume(frame.mask.shape)) {
      frame.is_unlabelled = true;
    } else if (!files.annotations || files.annotations->all.empty()) {
      frame.is_unlabelled =
          brightness
              ? brightness->has_objects(part_around(frame, ceil_div(frame.mask.shape, {2, 2, 2})))
              : has_few_labelled;
    }
  }
  const int64_t count = std::ranges::count_if(frames, &SourceImage::is_unlabelled);
  if (count == 0 || files.options.labelled != Labelled::kAuto) return;
  frames[0].warnings.push_back(fmt::format(
      "{} is left out{}, as it seems not to be labelled: if that is background, set data.labelled: "
      "everything",
      files.image.string(),
      frames.size() > 1 ? fmt::format(" in {} of {} frames", count, frames.size()) : ""));
}

}  // namespace

void mark_unlabelled_frames(std::span<const FilePair> files,
                            std::span<std::vector<SourceImage>> frames) {
  // Images of one folder are the likeliest to look alike.
  std::map<std::filesystem::path, std::vector<const SourceImage*>> labelled;
  std::vector<const SourceImage*> all;
  for (size_t i = 0; i < files.size(); ++i) {
    const auto first = std::ranges::find_if(frames[i], has_object);
    if (first != frames[i].end())
      labelled[files[i].image.parent_path()].push_back(all.emplace_back(&*first));
  }
  if (all.empty()) return;
  std::map<const void*, std::optional<ObjectBrightness>> measured;
  for (size_t i = 0; i < files.size(); ++i) {
    if (files[i].options.labelled == Labelled::kEverything ||
        std::ranges::all_of(frames[i], has_object))
      continue;
    const auto near = labelled.find(files[i].image.parent_path());
    const std::vector<const SourceImage*>& examples = near != labelled.end() ? near->second : all;
    const auto [entry, is_new] = measured.try_emplace(&examples);
    if (is_new) entry->second = brightness_in(examples);
    mark_frames(files[i], frames[i], entry->second);
  }
}

}  // namespace starfeed
