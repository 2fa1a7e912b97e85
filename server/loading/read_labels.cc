#include "server/loading/read_labels.h"

#include "server/formats/orientation.h"
#include "server/formats/readers.h"
#include "server/loading/image_orientation.h"
#include "server/loading/mask_channels.h"
#include "server/loading/mask_forms.h"
#include "server/loading/read_image.h"

namespace starfeed {

ReadRequest request_for_labels(const FilePair& files, ReadRequest::Role role, const RawArray& image,
                               ReadRequest request) {
  request.role = role;
  request.as_shown = files.options.orientation == Orientation::kShown;
  for (const Axis& axis : image.axes) {
    if (axis.name == 'Y' || axis.name == 'X') request.plane[axis.name == 'X' ? 1 : 0] = axis.size;
  }
  return request;
}

RawArray read_labels(const FilePair& files, ReadRequest::Role role, const RawArray& image,
                     const ReadRequest& given, std::vector<std::string>& warnings) {
  const std::filesystem::path& path = role == ReadRequest::Role::kMask ? files.mask : files.classes;
  const ReadRequest request = request_for_labels(files, role, image, given);
  const bool is_mask = path == files.mask;
  RawArray labels =
      is_mask && files.mask_is_object_folder  ? read_object_folder(path, request, warnings)
      : is_mask && !files.plane_masks.empty() ? read_plane_masks(files.plane_masks, image, request)
                                              : read_array(path, request);
  if (is_mask && !files.options.mask_channels.empty())
    labels = merge_mask_channels(path, labels, files.options.mask_channels, role);
  if (labels.is_lossy) {
    throw DataError(
        "{} is compressed as JPEG, lossy WebP or LERC, which can change ids: export it again from "
        "where it was drawn, as PNG or as a lossless TIFF.",
        path.string());
  }
  if (files.options.orientation != Orientation::kStored &&
      !align_with(image, labels, files.options.mask_axes.empty())) {
    throw DataError(
        "by their NIfTI headers, {} does not lie on the voxels of {}: resample it onto them. If "
        "the arrays fit as they are stored, set data.orientation: stored.",
        path.string(), files.image.string());
  }
  return labels;
}

RawArray read_as_labelled(const FilePair& files, ReadRequest request) {
  RawArray image = read_image(files, request);
  if (image.exif_orientation == 1) return image;
  std::vector<std::string> unused;
  std::vector<Axis> axes =
      read_labels(files, ReadRequest::Role::kMask, image, {.with_values = false}, unused).axes;
  std::erase_if(axes, [](const Axis& axis) { return axis.size <= 4; });  // Colours.
  const auto plane =
      axes.size() == 2 ? std::optional(std::array{axes[0].size, axes[1].size}) : std::nullopt;
  request.as_shown = is_labelled_as_shown(files, image, plane);
  return request.as_shown ? read_image(files, request) : image;
}

PairAxisLayout read_pair_axes(const FilePair& files, const RawArray& image,
                              const std::filesystem::path& file, const RawArray& labels,
                              int dimensions) {
  return read_axes({files.image, image.axes, image.value_bytes()},
                   {file, labels.axes, labels.value_bytes()}, dimensions, files.options);
}

AxisLayout read_class_axes(const FilePair& files, const RawArray& image, const RawArray& classes,
                           const AxisLayout& mask, int dimensions) {
  AxisLayout layout = read_pair_axes(files, image, files.classes, classes, dimensions).mask;
  if (layout.shape != mask.shape || layout.frame_count() != mask.frame_count()) {
    throw DataError("{} is not of the size of {}: export it at that size.", files.classes.string(),
                    files.mask.string());
  }
  return layout;
}

Mask read_frame(const std::string& name, const RawValues& raw, const AxisLayout& reading,
                std::optional<int64_t> ignore_label, const SizeCheck& check) {
  if (reading.channels == 1) return encode_mask(name, raw, reading, ignore_label, check);
  return encode_mask(name, ids_of_colours(name, raw, reading), AxisLayout::plain(reading.shape, 1),
                     ignore_label, check);
}

MaskJudge judge_for(const FilePair& files, const PairAxisLayout& reading, const RawArray& labels,
                    std::vector<std::string>& warnings) {
  const bool guesses_colours = reading.mask.channels > 2 && files.options.mask_axes.empty();
  const int colour_bits = guesses_colours ? 8 * static_cast<int>(labels.value_bytes()) : 0;
  return {files.options, reading.mask_axes, colour_bits, warnings};
}

void find_objects(const FilePair& files, const std::string& name, MaskJudge& judge,
                  const SizeCheck& check, Mask& mask) {
  const ReadOptions& options = files.options;
  if (options.labelled == Labelled::kObjects)
    mask.ignore_background(std::array{Box{{}, mask.shape}});
  clear_values(mask, options.background);
  judge.judge_values(name, mask);
  if (is_split_into_pieces(options.mask_kind)) {
    label_components(mask, options.mask_kind, check);
  } else if (options.mask_kind == MaskKind::kAuto && !is_class_table(files.classes) &&
             looks_binary(mask)) {
    label_components(mask, MaskKind::kBinary, check);
  }
}

}  // namespace starfeed
