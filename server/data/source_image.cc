#include "server/data/source_image.h"

#include <xxhash.h>

#include <algorithm>

#include "server/data/holes.h"

namespace starfeed {
namespace {

std::optional<Extents> median_extents(const std::vector<cpu::Run>& runs, int32_t object_count) {
  std::vector<Box> boxes(object_count);
  for (const cpu::Run& run : runs) boxes[run.label - 1].include(run.box());
  std::vector<Extents> extents(boxes.size());
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Vec3 shape = boxes[i].shape();
    std::copy(shape.begin(), shape.end(), extents[i].begin());
  }
  return median_of(std::move(extents));
}

void add_up_contents(SourceImage& source) {
  const auto add = [&](const auto& values) {
    const size_t bytes = values.size() * sizeof values[0];
    source.hash = XXH3_64bits_withSeed(values.data(), bytes, source.hash);
    source.bytes += bytes;
  };
  add(source.name);
  add(source.mask.shape);
  add(source.mask.ids);
  std::visit(add, source.mask.codes);
  add(source.pixels.normalization);
  add(std::array{source.pixels.values.index()});
  std::visit(add, source.pixels.values);
}

}  // namespace

SourceView SourceImage::view() const {
  return {mask.shape,
          std::visit([](auto& v) { return PixelPointer(v.data()); }, pixels.values),
          pixels.normalization,
          std::visit([](auto& v) { return LabelPointer(v.data()); }, mask.codes),
          mask.object_count(),
          hash};
}

SourceImage load_source(const FilePair& files, const DataConfig& config, int dimensions) {
  RawArray image = read_array(files.image, FileRole::kImage);
  RawArray labels = read_array(files.mask, FileRole::kMask);
  const PairReading reading =
      read_axes({files.image, image.axes}, {files.mask, labels.axes}, dimensions, config.axes);
  Mask mask = encode_mask(files.mask, labels.values, reading.mask);
  labels = {};
  if (config.fill_holes) fill_holes(mask, dimensions);
  return make_source(
      files.name,
      prepare_pixels(files.image, std::move(image.values), reading.image, config.normalize),
      std::move(mask));
}

SourceImage make_source(std::string name, Pixels pixels, Mask mask) {
  const std::vector<cpu::Run> runs = mask.runs();
  SourceImage source;
  source.foreground = ForegroundIndex(mask.shape, runs);
  source.median_extents = median_extents(runs, mask.object_count());
  source.name = std::move(name);
  source.pixels = std::move(pixels);
  source.mask = std::move(mask);
  add_up_contents(source);
  return source;
}

std::optional<Extents> median_of(std::vector<Extents> extents) {
  if (extents.empty()) return std::nullopt;
  Extents median{};
  for (int axis = 0; axis < 3; ++axis) {
    std::sort(extents.begin(), extents.end(),
              [&](const Extents& a, const Extents& b) { return a[axis] < b[axis]; });
    median[axis] =
        (extents[(extents.size() - 1) / 2][axis] + extents[extents.size() / 2][axis]) / 2;
  }
  return median;
}

}  // namespace starfeed
