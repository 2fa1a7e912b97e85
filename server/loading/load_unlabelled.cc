#include "server/loading/load_unlabelled.h"

#include "server/loading/finish_frame.h"
#include "server/loading/outlines/canvas.h"
#include "server/loading/read_image.h"

namespace starfeed {
namespace {

RawArray read_unlabelled(const FilePair& files, ReadRequest request) {
  request.as_shown = files.options.orientation != Orientation::kStored;
  return read_image(files, request);
}

}  // namespace

PairSize measure_unlabelled(const AnnotatedPair& files, const Preparation& preparation) {
  const RawArray image = read_unlabelled(files, {.with_values = false});
  const Canvas canvas = CanvasAxes(files, image).canvas();
  const double pixels = canvas.times * static_cast<double>(volume(canvas.shape));
  const auto value_bytes = static_cast<double>(image.value_bytes());
  const PairSize size{
      image.value_count() * std::min(value_bytes, 4.0) + pixels, image.value_count() * value_bytes,
      int64_t{canvas.times} * (preparation.dimensions == 2 ? canvas.shape[kZ] : 1), 0};
  return size_with_parts(files, preparation.parts, size, pixels, 4 * image.value_count() + pixels);
}

void load_unlabelled(const AnnotatedPair& files, const Preparation& preparation,
                     const LoadLimits& limits, const TakeFrame& take_frame) {
  RawArray image = read_unlabelled(files, {.most_bytes = limits.file_bytes});
  const AxisLayout layout = CanvasAxes(files, image).layout_of(image, preparation.dimensions);
  FrameFinisher finisher(files, preparation, limits, layout.frame_count(), take_frame);
  for (int64_t frame = 0; frame < layout.frame_count(); ++frame) {
    finisher.finish({frame,
                     {},
                     image.voxel_size,
                     prepare_pixels(files.image, image.values, layout.frame(frame),
                                    files.options.normalize, files.options.nan),
                     {layout.shape, Buffer<uint8_t>(volume(layout.shape), 0), {0}}});
  }
}

}  // namespace starfeed
