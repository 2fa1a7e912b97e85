#include "server/data/source_image.h"

#include <xxhash.h>

#include <algorithm>

#include "server/common/errors.h"
#include "server/data/cut_pieces.h"
#include "server/data/holes.h"

namespace starfeed {
namespace {

std::vector<ObjectPlace> find_places(const std::vector<cpu::Run>& runs, int32_t object_count) {
  std::vector<ObjectPlace> places(object_count + 1);
  std::vector<int> longest(places.size(), 0);
  for (const cpu::Run& run : runs) {
    places[run.label].box.include(run.box());
    if (run.end - run.begin <= longest[run.label]) continue;
    longest[run.label] = run.end - run.begin;
    places[run.label].pixel = {run.z, run.y, (run.begin + run.end) / 2};
  }
  return places;
}

std::optional<Extents> median_extents(std::span<const ObjectPlace> places) {
  std::vector<Extents> extents(places.size());
  for (size_t i = 0; i < places.size(); ++i) {
    const Vec3 shape = places[i].box.shape();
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
  add(source.classes.by_code);
  add(source.pixels.normalization);
  add(std::array{source.pixels.values.index()});
  std::visit(add, source.pixels.values);
}

ObjectClasses read_class_image(const FilePair& files, const NamedAxes& image, const Mask& mask,
                               const DataConfig& config, int dimensions) {
  const RawArray values = read_array(files.classes, FileRole::kMask);
  const Reading reading =
      read_axes(image, {files.classes, values.axes}, dimensions, config.axes).mask;
  if (reading.shape != mask.shape) {
    throw DataError("{} is not of the size of {}: export it at that size.", files.classes.string(),
                    files.mask.string());
  }
  return classes_from_image(files.classes, encode_mask(files.classes, values.values, reading),
                            mask);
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

SourceImage load_source(const FilePair& files, const ClassTable* table, const DataConfig& config,
                        int dimensions) {
  RawArray image = read_array(files.image, FileRole::kImage);
  RawArray labels = read_array(files.mask, FileRole::kMask);
  const PairReading reading =
      read_axes({files.image, image.axes}, {files.mask, labels.axes}, dimensions, config.axes);
  Mask mask = encode_mask(files.mask, labels.values, reading.mask);
  labels = {};
  ObjectClasses classes;
  if (table != nullptr) {
    classes = table->classes_of(files, mask);
  } else if (!files.classes.empty()) {
    classes = read_class_image(files, {files.image, image.axes}, mask, config, dimensions);
  }
  if (config.fill_holes) fill_holes(mask, dimensions);
  return make_source(
      files.name,
      prepare_pixels(files.image, std::move(image.values), reading.image, config.normalize),
      std::move(mask), std::move(classes), dimensions);
}

SourceImage make_source(std::string name, Pixels pixels, Mask mask, ObjectClasses classes,
                        int dimensions) {
  const std::vector<cpu::Run> runs = mask.runs();
  SourceImage source;
  source.foreground = ForegroundIndex(mask.shape, runs);
  std::vector<ObjectPlace> places = find_places(runs, mask.object_count());
  source.median_extents = median_extents(std::span(places).subspan(1));
  if (!classes.by_code.empty()) source.places = std::move(places);
  if (dimensions == 2) mark_cut_pieces(mask, runs);
  source.classes = std::move(classes);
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
