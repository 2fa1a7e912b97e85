#include "server/loading/finish_frame.h"

#include <utility>

#include "server/common/errors.h"
#include "server/image/holes.h"
#include "server/loading/partial_masks.h"

namespace starfeed {

SizeCheck FrameFinisher::size_check() const {
  return [this](size_t objects, size_t changes, double share) {
    constexpr double kBytesPerChange = 64;  // A run, and a piece for every other one.
    limits_.records.check(
        files_.mask, fmt::format("{} objects or more", objects_ + objects),
        static_cast<double>(objects_) * MetadataBudget::kObjectBytes +
            static_cast<double>(objects) * MetadataBudget::kObjectBytesWhileLoading,
        (static_cast<double>(finished_) + share) / static_cast<double>(frames_));
    if (static_cast<double>(changes) * kBytesPerChange > limits_.run_bytes) throw TooManyRuns();
  };
}

void FrameFinisher::finish(LoadedFrame frame) {
  const int dimensions = preparation_.dimensions;
  ignore_unlabelled_planes(files_, frame.pixels, frame.mask, frame.origin);
  ++finished_;
  objects_ += frame.mask.object_count();
  if (preparation_.fill_holes.value_or(false)) fill_holes(frame.mask, dimensions);
  const auto take = [&](SourceImage source, const Vector& steps) {
    if (!preparation_.fill_holes) mark_holes(source, dimensions);
    source.frame = frame.number;
    source.doubt = doubt;
    for (int axis = 0; axis < 3; ++axis) {
      source.voxel_size[axis] = frame.voxel_size[axis] * steps[axis];
      source.origin[axis] += static_cast<int>(std::lround(frame.origin[axis] / steps[axis]));
    }
    source.overlaps = std::exchange(frame.overlaps, 0);
    source.labelled = LabelledIndex(source.mask);
    std::move(warnings.begin(), warnings.end(), std::back_inserter(source.warnings));
    warnings.clear();
    take_frame_(std::move(source));
  };
  if (preparation_.parts.empty()) {
    return take(make_source(files_.name, std::move(frame.pixels), std::move(frame.mask),
                            std::move(frame.classes), dimensions),
                {1, 1, 1});
  }
  for (const auto* more : {&frame.pixels.warnings, &frame.mask.warnings})
    warnings.insert(warnings.end(), more->begin(), more->end());
  for (; next_part_ < preparation_.parts.size(); ++next_part_) {
    const ImagePart& part = preparation_.parts[next_part_];
    if (part.frame != frame.number || part.frame_origin != frame.origin) break;
    if (part.box.intersect({{}, frame.mask.shape}) != part.box)
      throw DataError("{} changed while it was loaded: start again.", files_.mask.string());
    Vector steps{};
    for (int axis = 0; axis < 3; ++axis)
      steps[axis] = static_cast<double>(part.box.shape()[axis]) / part.shape[axis];
    take(make_part(files_.name, frame.pixels, frame.mask, frame.classes, part, dimensions,
                   files_.options.is_nearest),
         steps);
  }
}

PairSize size_with_parts(const FilePair& files, std::span<const ImagePart> parts, PairSize size,
                         double pixels, double float_bytes) {
  if (!parts.empty()) {
    double before = 0;
    pixels = 0;
    for (const ImagePart& part : parts) {
      before += static_cast<double>(volume(part.box.shape()));
      pixels += static_cast<double>(volume(part.shape));
    }
    size.frames = std::ssize(parts);
    size.while_loading += size.kept + 3 * pixels;
    if (pixels != before) size.kept = float_bytes * pixels / before;
  }
  if (files.options.colours != Colours::kAsStored) size.kept *= 3;  // At most.
  size.records = static_cast<double>(size.frames) * MetadataBudget::kFrameBytes +
                 pixels * MetadataBudget::kBytesPerPixel;
  return size;
}

}  // namespace starfeed
