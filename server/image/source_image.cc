#include "server/image/source_image.h"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "server/common/errors.h"
#include "server/common/load_threads.h"

namespace starfeed {
namespace {

std::vector<ObjectPlace> find_places(const Buffer<Run>& runs, int32_t object_count) {
  std::vector<ObjectPlace> places(object_count + 1);
  std::vector<int> longest(places.size(), 0);
  for (const Run& run : runs) {
    places[run.label].box.include(run.box());
    places[run.label].pixels += run.end - run.begin;
    if (run.end - run.begin <= longest[run.label]) continue;
    longest[run.label] = run.end - run.begin;
    places[run.label].pixel = {run.z, run.y, (run.begin + run.end) / 2};
  }
  return places;
}

// An edge is seamless if the object is about as wide on it as it is on average. That holds for a
// disc or a ball until its centre lies some 0.6 radii inside.
void find_seamless_edges(const Buffer<Run>& runs, const Vec3& shape,
                         std::vector<ObjectPlace>& places) {
  constexpr double kLeastShare = 0.9;
  std::map<std::pair<int32_t, int>, int64_t> contacts;  // Pixels, by code and edge.
  for (const Run& run : runs) {
    const Box box = run.box();
    for (int axis = shape[kZ] > 1 ? kZ : kY; axis < 3; ++axis) {
      const int pixels = axis == kX ? 1 : run.end - run.begin;
      if (box.lo[axis] == 0) contacts[{run.label, 2 * axis}] += pixels;
      if (box.hi[axis] == shape[axis]) contacts[{run.label, 2 * axis + 1}] += pixels;
    }
  }
  for (const auto& [key, pixels] : contacts) {
    const auto [code, edge] = key;
    ObjectPlace& place = places[code];
    const double mean = static_cast<double>(place.pixels) / place.box.shape()[edge / 2];
    if (static_cast<double>(pixels) >= kLeastShare * mean) place.seamless_edges |= 1U << edge;
  }
}

// Gives the pieces that touch a 2D mask's edge codes of their own, as SourceView says, so that
// shape completion knows them wherever a warp puts them.
void mark_cut_components(Mask& mask, std::span<const Run> runs) {
  ComponentFinder finder;
  Buffer<Run> cut;
  int32_t highest = 0;
  for (const Component& component : finder.connected(runs, mask.shape)) {
    const auto& [lo, hi] = component.box;
    if (lo[kY] > 0 && lo[kX] > 0 && hi[kY] < mask.shape[kY] && hi[kX] < mask.shape[kX]) continue;
    const int32_t code = mask.ignore_code() + component.label;
    highest = std::max(highest, code);
    for (const uint32_t i : component.runs) cut.emplace_back(runs[i]).label = code;
  }
  mask.widen_for(highest);
  for (const Run& run : cut) mask.paint(run, run.label);
}

uint64_t hash_of(const SourceImage& source) {
  uint64_t hash = 0;
  const auto add = [&](const auto& values) {
    hash = XXH3_64bits_withSeed(values.data(), values.size() * sizeof values[0], hash);
  };
  add(source.name);
  add(source.mask.shape);
  add(source.mask.ids);
  std::visit(add, source.mask.codes);
  add(source.pixels.normalization);
  add(std::array{source.pixels.values.index()});
  add(std::array{source.picture.hash});
  return hash;
}

constexpr auto kValueBytes = [](const auto& values) { return sizeof values[0]; };

}  // namespace

size_t SourceImage::code_bytes() const { return std::visit(kValueBytes, mask.codes); }

size_t SourceImage::bytes_with_layers(bool in_cache) const {
  size_t sum = (store != nullptr) == in_cache ? bytes() : 0;
  for (const auto& layer : layers) sum += layer ? layer->bytes_with_layers(in_cache) : 0;
  return sum;
}

int64_t SourceImage::ignored_pixels() const {
  const std::vector<uint16_t>& counts = labelled.counts;
  if (counts.empty()) return 0;
  return volume(mask.shape) - std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

std::optional<Extents> SourceImage::median_extents() const {
  std::vector<Extents> extents(mask.object_count());
  for (size_t i = 0; i < extents.size(); ++i) {
    const Vec3 shape = places[i + 1].box.shape();
    std::copy(shape.begin(), shape.end(), extents[i].begin());
  }
  return median_of(std::move(extents));
}

SourceView SourceImage::view() const {
  SourceView all = region_of(pixels, mask).view;
  all.key = hash;
  all.classes = classes.by_code;
  return all;
}

Region SourceImage::region(const Box& box, bool with_pixels) const {
  SourceView part = view();
  if (!store) return {part, {}};
  part.shape = box.shape();
  part.key = XXH3_64bits_withSeed(&box, sizeof box, hash);
  const size_t count = volume(part.shape);
  const size_t codes_at = with_pixels ? round_up(count * pixel_bytes(), kCacheLine) : 0;
  const auto bytes = std::make_shared<Buffer<std::byte>>(codes_at + count * code_bytes());
  store->read(*this, box, with_pixels ? bytes->data() : nullptr, &(*bytes)[codes_at]);
  std::visit([&]<class T>(T& to) { to = reinterpret_cast<T>(bytes->data()); }, part.pixels);
  std::visit([&]<class T>(T& to) { to = reinterpret_cast<T>(&(*bytes)[codes_at]); }, part.labels);
  part.owner = bytes;
  return {part, box.lo};
}

bool SourceImage::has_object_in(const Box& box) const {
  const Region part = labels_in(box);
  for (int z = box.lo[kZ]; z < box.hi[kZ]; ++z) {
    for (int y = box.lo[kY]; y < box.hi[kY]; ++y) {
      for (int x = box.lo[kX]; x < box.hi[kX]; ++x) {
        if (part.label_at({z, y, x}) > 0) return true;
      }
    }
  }
  return false;
}

SourceImage make_source(std::string name, Pixels pixels, Mask mask, ObjectClasses classes,
                        int dimensions) {
  SourceImage source;
  source.warnings = std::exchange(pixels.warnings, {});
  for (std::string& warning : std::exchange(mask.warnings, {}))
    source.warnings.push_back(std::move(warning));
  source.classes = std::move(classes);
  source.name = std::move(name);
  source.pixels = std::move(pixels);
  source.mask = std::move(mask);
  const auto index = [&] {
    const Buffer<Run> runs = source.mask.runs();
    source.foreground = ForegroundIndex(source.mask.shape, runs);
    source.places = find_places(runs, source.mask.object_count());
    find_seamless_edges(runs, source.mask.shape, source.places);
    if (dimensions == 2) mark_cut_components(source.mask, runs);
  };
  const auto hash = [&] {
    source.picture = picture_of(source.name, source.pixels, source.mask);
    source.hash = hash_of(source);
  };
  if (dimensions == 3) {
    LoadThreads::side_by_side(index, hash);
  } else {
    index();  // It changes the codes.
    hash();
  }
  return source;
}

SourceImage make_label_source(Mask mask, ObjectClasses classes, int dimensions) {
  SourceImage source;
  source.pixels = {Buffer<uint8_t>(volume(mask.shape), 0), {Normalization{}}};
  source.classes = std::move(classes);
  source.mask = std::move(mask);
  const Buffer<Run> runs = source.mask.runs();
  source.places = find_places(runs, source.mask.object_count());
  if (dimensions == 2) mark_cut_components(source.mask, runs);
  source.hash = hash_of(source);
  return source;
}

void check_classes(std::span<const SourceImage> images, int class_count) {
  for (const SourceImage& image : images) {
    const std::vector<int32_t>& classes = image.classes.by_code;
    const auto highest = std::max_element(classes.begin(), classes.end());
    if (highest == classes.end() || *highest <= class_count) continue;
    throw DataError(
        "{} gives id {} of {} the class {}, but n_classes is {}: raise n_classes, or "
        "correct the class.",
        image.classes.file, image.mask.ids[highest - classes.begin()], image.name, *highest,
        class_count);
  }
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
