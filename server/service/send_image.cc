#include "server/service/send_image.h"

#include <algorithm>

#include "server/service/messages.h"

namespace starfeed {
namespace {

// `box` is whole rows of one plane.
void fill_rows(const SourceImage& image, const Box& box, v1::GetImageResponse::Rows& rows) {
  const Region part = image.region(box);
  const int64_t first =
      flat_index(part.view.shape, box.lo[kZ] - part.origin[kZ], box.lo[kY] - part.origin[kY], 0);
  const int channels = image.channels();
  std::vector<int64_t> ids(volume(box.shape()));
  std::vector<float> values(ids.size() * channels);
  std::visit(
      [&](const auto* stored) {
        for (size_t i = 0; i < values.size(); ++i) {
          const Normalization& scale = part.view.normalization[i % channels];
          values[i] =
              (static_cast<float>(stored[first * channels + i]) - scale.offset) / scale.range;
        }
      },
      part.view.pixels);
  std::visit(
      [&](const auto* codes) {
        for (size_t i = 0; i < ids.size(); ++i)
          ids[i] = image.id_of(part.view.patch_label(codes[first + i]));
      },
      part.view.labels);
  rows.set_image(values.data(), values.size() * sizeof values[0]);
  rows.set_labels(ids.data(), ids.size() * sizeof ids[0]);
}

}  // namespace

void send_image(const Dataset& data, const v1::GetImageRequest& request,
                const std::function<bool(const v1::GetImageResponse&)>& send) {
  const std::vector<SourceImage>& images = data.images_of(split_of(request.split()));
  if (request.index() >= images.size()) {
    throw ConfigError("there is no image {}: use an index below {}.", request.index(),
                      images.size());
  }
  const SourceImage& image = images[request.index()];
  const Vec3& shape = image.mask.shape;
  v1::GetImageResponse response;
  v1::GetImageResponse::Header& header = *response.mutable_header();
  *header.mutable_source() = source_of(image);
  const int dimensions = data.facts.dimensions.value_or(3);
  header.mutable_source()->mutable_origin()->Add(image.origin.end() - dimensions,
                                                 image.origin.end());
  header.mutable_shape()->Add(shape.end() - dimensions, shape.end());
  header.add_shape(image.channels());
  header.set_file(data.image_files.at(image.pair).path);
  header.set_dataset(data.image_files.at(image.pair).found_by);
  if (!send(response)) return;

  const std::vector<int32_t>& classes = image.classes.by_code;
  constexpr size_t kObjectsPerMessage = kChunkBytes / 16;
  for (size_t first = 1; request.with_classes() && first < classes.size();
       first += kObjectsPerMessage) {
    auto& by_id = *response.mutable_classes()->mutable_by_id();
    by_id.clear();
    for (size_t code = first; code < std::min(first + kObjectsPerMessage, classes.size()); ++code)
      by_id[image.mask.ids[code]] = classes[code];
    if (!send(response)) return;
  }

  const size_t row_bytes = shape[kX] * (image.channels() * sizeof(float) + sizeof(int64_t));
  const int rows = std::max(1, static_cast<int>(kChunkBytes / row_bytes));
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int y = 0; y < shape[kY]; y += rows) {
      fill_rows(image, {{z, y, 0}, {z + 1, std::min(y + rows, shape[kY]), shape[kX]}},
                *response.mutable_rows());
      if (!send(response)) return;
    }
  }
}

}  // namespace starfeed
