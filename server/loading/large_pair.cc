#include "server/loading/large_pair.h"

#include <xxhash.h>

#include <cmath>

#include "server/formats/readers.h"
#include "server/loading/read_image.h"
#include "server/loading/read_labels.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

constexpr int kFewestSquares = 32;
constexpr int kMostSquares = 512;
constexpr Vec3 kSampledSquare{1, 128, 128};

RawArray read_mask_header(const FilePair& files, const RawArray& image) {
  std::vector<std::string> unused;
  return read_labels(files, ReadRequest::Role::kMask, image, {.with_values = false}, unused);
}

// It lies on a grid, so that it meets few chunks.
Box square_around(Vec3 pixel, const Box& within) {
  for (int axis = 0; axis < 3; ++axis) pixel[axis] -= pixel[axis] % kSampledSquare[axis];
  return Box::at(pixel, kSampledSquare).intersect(within);
}

// Roberts's R3 sequence spreads any number of points evenly.
Vec3 sampled_pixel(int number, const Box& box) {
  constexpr std::array kSteps{0.8191725134, 0.6710436067, 0.5497004779};
  Vec3 pixel = box.lo;
  for (int axis = 0; axis < 3; ++axis)
    pixel[axis] += static_cast<int>(std::fmod(0.5 + number * kSteps[axis], 1) * box.shape()[axis]);
  return pixel;
}

bool is_constant(const Pixels& pixels) {
  const auto channels = std::ssize(pixels.normalization);
  return std::visit(
      [&](const auto& all) { return std::equal(all.begin() + channels, all.end(), all.begin()); },
      pixels.values);
}

// Each lies within one frame.
std::vector<Pixels> read_boxes(const LargePair& pair, const std::vector<Excerpt>& boxes) {
  const WindowMap& map = pair.image_map;
  std::vector<Window> windows(boxes.size());
  std::ranges::transform(boxes, windows.begin(), [&](const auto& e) { return map.window_of(e); });
  std::vector<Pixels> all(boxes.size());
  // A file without tiles is read once for all.
  const size_t step = map.tile_shape() ? 1 : boxes.size();
  read_in_parallel(pair.files.image, static_cast<int64_t>(boxes.size() / step), [&](size_t i) {
    for (RawArray& part : read_windows(std::bind_front(read_image, std::cref(pair.files)),
                                       {.most_bytes = HUGE_VAL}, {&windows[i], step})) {
      all[i] = prepare_pixels(pair.files.image, part.values, map.layout_of(boxes[i]).frame(0),
                              {.divide_by = 1}, pair.files.options.nan);
      ++i;
    }
  });
  return all;
}

void normalise_alike(const FilePair& files, std::span<Pixels> squares) {
  const Mask blank{kSampledSquare, Buffer<uint8_t>(volume(kSampledSquare), 0), {0}};
  std::vector<std::pair<Pixels*, const Mask*>> parts;
  for (Pixels& square : squares) parts.emplace_back(&square, &blank);
  normalise_by_labelled(files.image, parts, files.options.normalize);
}

// Whether the sample's scale puts a part's own percentiles between -1 and 2.
bool suits(const Normalization& sample, const Normalization& part) {
  return part.offset >= sample.offset - sample.range &&
         part.offset + part.range <= sample.offset + 2 * sample.range;
}

// It grows while an object lies far beyond it, as it may then have missed a compact specimen.
std::vector<Pixels> read_sample(const LargePair& pair, const Excerpt& frames,
                                const Vec3& on_object) {
  for (int count = kFewestSquares;; count *= 4) {
    std::vector<Excerpt> squares(count + 1, {frames.time, square_around(on_object, frames.box)});
    for (int i = 0; i < count; ++i)
      squares[i].box = square_around(sampled_pixel(i, frames.box), frames.box);
    std::vector<Pixels> samples = read_boxes(pair, squares);
    Pixels object = samples.back();
    // A few objects on a blank ground can all be missed.
    if (!std::all_of(samples.begin(), samples.end() - 1, is_constant)) samples.pop_back();
    normalise_alike(pair.files, samples);
    normalise_alike(pair.files, {&object, 1});
    if (count == kMostSquares || count * volume(kSampledSquare) >= volume(frames.box.shape()) ||
        std::ranges::equal(samples[0].normalization, object.normalization, suits))
      return samples;
  }
}

}  // namespace

LargePair::LargePair(const FilePair& files, int dimensions)
    : files(files),
      dimensions(dimensions),
      image(read_image(files, {.with_values = false})),
      mask(read_mask_header(files, image)),
      reading(read_pair_axes(files, image, files.mask, mask, dimensions)),
      image_map(image, reading.image, dimensions),
      mask_map(mask, reading.mask, dimensions) {}

bool LargePair::is_sampled(const Excerpt& excerpt) const {
  return image_map.tile_shape() && volume(image_map.layout_of(excerpt).shape) > kLargePixels;
}

Pixels LargePair::read_pixels(int64_t frame, const Box& box) const {
  return std::move(read_boxes(*this, {image_map.excerpt_of(frame, box)})[0]);
}

Pixels LargePair::sample_pixels(const Excerpt& frames, const Vec3& on_object) const {
  const std::vector<Pixels> samples = read_sample(*this, frames, on_object);
  Pixels result{{}, samples[0].normalization, 0, samples[0].warnings};
  uint64_t hash = 0;
  for (const Pixels& sample : samples) {
    result.largest = std::max(result.largest, sample.largest);
    std::visit(
        [&]<class T>(const Buffer<T>& values) {
          hash = XXH3_64bits_withSeed(values.data(), values.size() * sizeof(T), hash);
          result.values = Buffer<T>();
        },
        sample.values);
  }
  result.sample_hash = hash;
  return result;
}

}  // namespace starfeed
