#include "server/loading/load_pair.h"

#include "server/common/load_threads.h"
#include "server/formats/readers.h"
#include "server/loading/finish_frame.h"
#include "server/loading/load_excerpts.h"
#include "server/loading/load_outlined.h"
#include "server/loading/load_unlabelled.h"
#include "server/loading/outlines/outlines_beside.h"
#include "server/loading/partial_masks.h"
#include "server/loading/read_labels.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

int64_t count_frames(const FilePair& files, const RawArray& image, const RawArray& mask,
                     int dimensions) {
  if (!files.plane_masks.empty() && dimensions == 3) {
    throw DataError(
        "{} labels only plane {} of {}, so it cannot train in 3D: give patch_size two numbers, or "
        "use the silver truth in _ST, or keep to whole volumes with the glob man_seg[0-9]*.tif.",
        files.mask.string(), files.plane_masks.begin()->first, files.image.string());
  }
  if (!files.plane_masks.empty()) return std::ssize(files.plane_masks);
  try {
    return read_pair_axes(files, image, files.mask, mask, dimensions).mask.frame_count();
  } catch (const DataError&) {
    return 1;  // Only the values tell whether an alpha channel counts, so loading has the last
               // word.
  }
}

}  // namespace

PairSize measure_pair(const AnnotatedPair& files, const Preparation& preparation) {
  if (files.mask.empty()) return measure_unlabelled(files, preparation);
  if (files.has_outlines()) return measure_outlined(files, preparation);
  if (!files.excerpts.empty()) return measure_excerpts(files, preparation);
  const ReadRequest request{.with_values = false};
  std::vector<std::string> unused;
  const RawArray image = read_as_labelled(files, request);
  const RawArray mask = read_labels(files, ReadRequest::Role::kMask, image, request, unused);
  const int64_t frames = count_frames(files, image, mask, preparation.dimensions);
  const auto bytes = [](const RawArray& array, size_t widest) {
    return array.value_count() * static_cast<double>(std::min(array.value_bytes(), widest));
  };
  // Nearly every mask has few enough objects for codes of two bytes. Runs take about one more.
  const double work =
      mask.value_count() * ((is_split_into_pieces(files.options.mask_kind) ? 3 : 1) +
                            8.0 * static_cast<double>(files.options.mask_channels.size()));
  const PairSize size{
      bytes(image, 4) + bytes(mask, 2),
      bytes(image, 8) +
          bytes(mask, 8) * (files.has_class_image() || !files.all_cells.empty() ? 2 : 1) + work,
      frames, 0};
  return size_with_parts(files, preparation.parts, size, mask.value_count(),
                         4 * image.value_count() + bytes(mask, 2));
}

void load_pair(const AnnotatedPair& files, const Preparation& preparation, const LoadLimits& limits,
               const TakeFrame& take_frame) {
  if (files.mask.empty()) return load_unlabelled(files, preparation, limits, take_frame);
  if (files.has_outlines()) return load_outlined(files, preparation, limits, take_frame);
  if (!files.excerpts.empty()) return load_excerpts(files, preparation, limits, take_frame);
  const ReadOptions& options = files.options;
  const int dimensions = preparation.dimensions;
  const ReadRequest request{.most_bytes = limits.file_bytes};
  std::vector<std::string> warnings;
  RawArray image = read_as_labelled(files, request);
  RawArray labels = read_labels(files, ReadRequest::Role::kMask, image, request, warnings);
  const PairAxisLayout reading = read_pair_axes(files, image, files.mask, labels, dimensions);
  RawArray classes;
  AxisLayout class_reading;
  if (files.has_class_image()) {
    classes = read_labels(files, ReadRequest::Role::kClasses, image, request, warnings);
    class_reading = read_class_axes(files, image, classes, reading.mask, dimensions);
  }
  const bool is_partial = files.is_gold_truth && options.labelled == Labelled::kAuto;
  RawArray all_cells;
  AxisLayout all_cells_reading;
  if (is_partial && !files.all_cells.empty()) {
    all_cells = read_array(files.all_cells,
                           {.role = ReadRequest::Role::kMask, .most_bytes = limits.file_bytes});
    all_cells_reading = read_pair_axes(files, image, files.all_cells, all_cells, dimensions).mask;
  }
  const OutlinesBeside outlines(files, image, dimensions);

  const int64_t frames = reading.image.frame_count();
  FrameFinisher finisher(files, preparation, limits, frames, take_frame);
  finisher.warnings = std::move(warnings);
  const SizeCheck check_size = finisher.size_check();
  MaskJudge judge = judge_for(files, reading, labels, finisher.warnings);
  for (int64_t frame = 0; frame < frames; ++frame) {
    if (!files.plane_masks.empty() && !files.plane_masks.contains(static_cast<int>(frame)))
      continue;
    const auto named = [&](const fs::path& file) {
      return frames == 1 ? file.string() : fmt::format("{} (frame {})", file.string(), frame);
    };
    Mask mask;
    Pixels pixels;
    LoadThreads::side_by_side(
        [&] {
          mask = read_frame(named(files.mask), labels.values, reading.mask.frame(frame),
                            options.ignore_label, check_size);
          if (frame + 1 == frames) labels = {};
        },
        [&] {
          pixels = prepare_pixels(named(files.image), image.values, reading.image.frame(frame),
                                  options.normalize, options.nan);
        });
    find_objects(files, named(files.mask), judge, check_size, mask);
    ObjectClasses object_classes;
    if (files.has_class_image()) {
      const std::string name = named(files.classes);
      object_classes = classes_from_image(
          name,
          read_frame(name, classes.values, class_reading.frame(frame), std::nullopt, check_size),
          mask);
    }
    finisher.doubt = judge.judge_objects(named(files.mask), mask, pixels);
    outlines.compare(frame, mask);
    if (is_partial) {
      std::optional<Mask> marks;
      if (!files.all_cells.empty())
        marks = read_frame(named(files.all_cells), all_cells.values, all_cells_reading.frame(frame),
                           std::nullopt, check_size);
      ignore_unlabelled_cells(files, marks ? &*marks : nullptr, pixels, mask);
    }
    finisher.finish({frame,
                     {},
                     image.voxel_size,
                     std::move(pixels),
                     std::move(mask),
                     std::move(object_classes)});
  }
}

}  // namespace starfeed
