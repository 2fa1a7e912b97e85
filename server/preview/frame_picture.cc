#include "server/preview/frame_picture.h"

#include "server/preview/painter.h"

namespace starfeed {
namespace {

// The plane's mean in each pixel of a smaller one, and the label from that pixel's middle.
ShownSample reduce(const SourceImage& frame, const Box& plane, const Slice& slice,
                   const Vec3& shape) {
  constexpr int kRowsAtOnce = 256;  // A cached plane may be larger than the memory.
  const Vec3 full = plane.shape();
  const int channels = frame.channels();
  ShownSample shown{frame.name, shape};
  shown.image.resize(volume(shape) * channels);
  shown.labels.resize(volume(shape));
  std::vector<float> counts(volume(shape));
  std::array<std::vector<int>, 3> bins;
  std::array<std::vector<bool>, 3> is_middle;
  for (int axis = 0; axis < 3; ++axis) {
    is_middle[axis].resize(full[axis]);
    for (int64_t at = 0; at < full[axis]; ++at)
      bins[axis].push_back(
          static_cast<int>((2 * at + 1) * shape[axis] / (int64_t{2} * full[axis])));
    for (int64_t bin = 0; bin < shape[axis]; ++bin)
      is_middle[axis][(2 * bin + 1) * full[axis] / (int64_t{2} * shape[axis])] = true;
  }
  for (int first = 0; first < full[slice.row_axis]; first += kRowsAtOnce) {
    Box band = plane;
    band.lo[slice.row_axis] = first;
    band.hi[slice.row_axis] = std::min(first + kRowsAtOnce, full[slice.row_axis]);
    const Region region = frame.region(band);
    const auto add_all = [&](const auto* stored) {
      for_each_pixel(band, [&](const Vec3& at) {
        const int z = at[kZ] - plane.lo[kZ];
        const int y = at[kY] - plane.lo[kY];
        const int x = at[kX] - plane.lo[kX];
        const int64_t bin = flat_index(shape, bins[kZ][z], bins[kY][y], bins[kX][x]);
        counts[bin] += 1;
        for (int c = 0; c < channels; ++c) {
          const Normalization& scale = region.view.normalization[c];
          shown.image[bin * channels + c] +=
              (static_cast<float>(stored[region.index_of(at) * channels + c]) - scale.offset) /
              scale.range;
        }
        if (is_middle[kZ][z] && is_middle[kY][y] && is_middle[kX][x])
          shown.labels[bin] = frame.id_of(region.label_at(at));
      });
    };
    std::visit(add_all, region.view.pixels);
  }
  for (size_t i = 0; i < shown.image.size(); ++i) shown.image[i] /= counts[i / channels];
  // Without percentiles, an image may use little of its range.
  const float highest = *std::ranges::max_element(shown.image);
  if (highest > 0 && highest < 0.5) {
    for (float& value : shown.image) value /= highest;
  }
  // Outlines are pale, so a bright ground is dimmed.
  if (cv::mean(shown.image)[0] > 0.5 && highest < 16) {
    for (float& value : shown.image) value = 0.65F * std::min(value, 1.0F);
  }
  shown.source = shown.image;
  return shown;
}

}  // namespace

Vec3 busiest_pixel(const SourceImage& frame) {
  Vec3 best{};
  for (int axis = 0; axis < 3; ++axis) {
    std::vector<int> crossed(frame.mask.shape[axis]);
    for (size_t code = 1; code < frame.places.size(); ++code) {
      const Box& box = frame.places[code].box;
      for (int at = box.lo[axis]; at < box.hi[axis]; ++at) ++crossed[at];
    }
    // The middle one of equals, which is not at the objects' tips.
    const int most = *std::ranges::max_element(crossed);
    int64_t skipped = std::ranges::count(crossed, most) / 2;
    while (crossed[best[axis]] != most || skipped-- > 0) ++best[axis];
  }
  return best;
}

cv::Mat render_frame(const SourceImage& frame, int across_axis, int plane, int side) {
  Box box{{}, frame.mask.shape};
  box.lo[across_axis] = plane;
  box.hi[across_axis] = plane + 1;
  const Slice slice{across_axis == kZ ? kY : kZ, across_axis == kX ? kY : kX};
  Vec3 shape = box.shape();
  // So that the median object is as deep as it is wide.
  const std::optional<Extents> extents = frame.median_extents();
  const double depth = extents && across_axis != kZ ? diameter_of(*extents) / (*extents)[kZ] : 1;
  const cv::Size2d extent(shape[slice.column_axis], shape[slice.row_axis] * depth);
  cv::Size size = extent * (side / std::max(extent.width, extent.height));
  size = {std::max(size.width, 1), std::max(size.height, 1)};
  shape[slice.row_axis] = std::min(shape[slice.row_axis], size.height);
  shape[slice.column_axis] = std::min(shape[slice.column_axis], size.width);
  return Painter(reduce(frame, box, slice, shape), slice, size).outlines();
}

}  // namespace starfeed
