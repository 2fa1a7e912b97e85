#include "server/check/faults/tiles.h"

#include <cmath>
#include <numeric>

#include "kernels/cpu/opencv.h"

namespace starfeed {

Tiles::Tiles(const Vec3& pixels, const Vec3& counts) : shape_(counts) {
  for (int axis = 0; axis < 3; ++axis) {
    sides_[axis].resize(counts[axis]);
    for (int64_t at = 0; at < pixels[axis]; ++at) {
      const auto tile = static_cast<int>((2 * at + 1) * counts[axis] / (int64_t{2} * pixels[axis]));
      tile_of_[axis].push_back(tile);
      ++sides_[axis][tile];
    }
  }
}

Tiles Tiles::suiting(const SourceImage& frame, const Vec3& pixels) {
  constexpr int64_t kMostTiles = 1 << 20;
  const std::vector<int64_t> areas = solid_areas(frame);
  const auto area = static_cast<double>(areas[areas.size() / 2]);
  const Extents extents = *frame.median_extents();
  const double depth = extents[kZ] / diameter_of(extents);
  // By the area, since a long, thin object has a wide box.
  const double across = pixels[kZ] == 1 ? std::sqrt(area) : std::cbrt(area / depth);
  Vec3 counts{};
  const auto fit = [&](double side) {
    for (int axis = 0; axis < 3; ++axis) {
      const double length = axis == kZ ? std::max(side * depth, 1.0) : side;
      counts[axis] = std::max(static_cast<int>(std::lround(pixels[axis] / length)), 1);
    }
    return volume(counts) <= kMostTiles;
  };
  double side = std::max(across / 6, 2.0);
  while (!fit(side)) side *= 1.2;
  return {pixels, counts};
}

void Tiles::to_means(TileValues& sums) const {
  float* sum = sums.data();
  for (const int depth : sides_[kZ]) {
    for (const int height : sides_[kY]) {
      for (const int width : sides_[kX]) *sum++ /= static_cast<float>(depth * height * width);
    }
  }
}

TileImage Tiles::image(const Crop& crop) const {
  const SourceView& view = crop.region.view;
  const int channels = view.channels();
  const int width = crop.shape[kX];
  TileImage image{{}, TileValues(count()), TileValues(count())};
  std::vector<TileValues*> sums{&image.grey, &image.texture};
  for (int c = 1; c < std::min(channels, 3); ++c) {
    image.colours[c - 1].resize(count());
    sums.push_back(&image.colours[c - 1]);
  }
  // The rows of a tile are added up first, which the compiler vectorises.
  std::vector<std::vector<float>> columns(sums.size(), std::vector<float>(width));
  std::vector<float> values(width);
  std::vector<float> grey(width);
  const auto add = [](std::vector<float>& to, const std::vector<float>& more) {
    for (size_t x = 0; x < to.size(); ++x) to[x] += more[x];
  };
  for_each_pixel({{}, {crop.shape[kZ], crop.shape[kY], 1}}, [&](const Vec3& row) {
    const Vec3& lo = crop.box.lo;
    const int64_t first = crop.region.index_of({lo[kZ] + row[kZ], lo[kY] + row[kY], lo[kX]});
    for (int c = 0; c < channels; ++c) {
      const float offset = view.normalization[c].offset;
      const float gain = 1 / view.normalization[c].range;
      float* out = (c == 0 ? grey : values).data();
      std::visit(
          [&](const auto* stored) {
            stored += first * channels + c;
            if (channels == 1) {
              std::copy_n(stored, width, out);
            } else {
              for (int64_t x = 0; x < width; ++x) out[x] = stored[x * channels];
            }
          },
          view.pixels);
      for (int x = 0; x < width; ++x) out[x] = (out[x] - offset) * gain;
      if (c > 0) add(grey, values);
      if (c % 3 > 0) add(columns[1 + c % 3], values);
    }
    add(columns[0], grey);
    for (float& value : grey) value *= value;
    add(columns[1], grey);
    const int y = tile_of_[kY][row[kY]];
    if (row[kY] + 1 < crop.shape[kY] && tile_of_[kY][row[kY] + 1] == y) return;
    for (size_t k = 0; k < sums.size(); ++k) {
      float* tile = &(*sums[k])[flat_index(shape_, tile_of_[kZ][row[kZ]], y, 0)];
      auto column = columns[k].begin();
      for (const int side : sides_[kX]) {
        *tile++ += std::accumulate(column, column + side, 0.0F);
        column += side;
      }
      std::ranges::fill(columns[k], 0.0F);
    }
  });
  for (TileValues* each : sums) to_means(*each);
  for (size_t i = 0; i < count(); ++i)
    image.texture[i] = std::sqrt(std::max(image.texture[i] - image.grey[i] * image.grey[i], 0.0F));
  return image;
}

TileMask Tiles::mask(std::span<const Run> runs) const {
  TileMask mask{TileValues(count()), TileValues(count())};
  for (const Run& run : runs) {
    TileValues& sums = run.label > 0 ? mask.objects : mask.ignored;
    const int64_t tile = flat_index(shape_, tile_of_[kZ][run.z], tile_of_[kY][run.y], 0);
    for (int x = run.begin; x < run.end; ++x) sums[tile + tile_of_[kX][x]] += 1;
  }
  to_means(mask.objects);
  to_means(mask.ignored);
  return mask;
}

TileValues Tiles::blurred(const TileValues& values, int side) const {
  cpu::prepare_opencv();
  TileValues result = values;
  const cv::Mat planes(shape_[kZ], shape_[kY] * shape_[kX], CV_32F, result.data());
  for (int z = 0; z < planes.rows; ++z) {
    const cv::Mat plane(shape_[kY], shape_[kX], CV_32F, planes.row(z).data);
    cv::blur(plane.clone(), plane, {side, side}, {-1, -1}, cv::BORDER_REFLECT);
  }
  if (planes.rows > 1) cv::blur(planes.clone(), planes, {1, side}, {-1, -1}, cv::BORDER_REFLECT);
  return result;
}

TileValues Tiles::high_passed(TileValues values, int side) const {
  const cv::Mat all(values);
  cv::subtract(all, cv::Mat(blurred(values, side)), all);
  cv::subtract(all, cv::mean(all), all);
  return values;
}

}  // namespace starfeed
