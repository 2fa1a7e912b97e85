#include "server/loading/read_image.h"

#include <algorithm>

#include "server/formats/readers.h"

namespace starfeed {
namespace {

std::string shape_text(const RawArray& array) {
  std::vector<int> sizes;
  for (const Axis& axis : array.axes) {
    if (axis.size > 1) sizes.push_back(axis.size);
  }
  return format_shape(sizes);
}

RawArray read_channel(const FilePair& files, size_t channel, const ReadRequest& request) {
  const std::filesystem::path& file = files.channel_files[channel];
  if (file.empty()) {
    throw DataError("{} has no file beside it for the channel {}: add it, or remove the image.",
                    files.image.string(), files.options.channel_files[channel]);
  }
  RawArray array = read_array(file, request);
  for (const Axis& axis : array.axes) {
    if (axis.size == 1 || (axis.name != 'C' && axis.name != Axis::kSamples)) continue;
    throw DataError("{} has {} channels, but data.channels takes it for one: save it in grey.",
                    file.string(), axis.size);
  }
  return array;
}

}  // namespace

RawArray read_image(const FilePair& files, const ReadRequest& request) {
  const size_t count = files.channel_files.size();
  if (count == 0) return read_array(files.image, request);
  std::vector<RawArray> channels;
  for (size_t i = 0; i < count; ++i) {
    channels.push_back(read_channel(files, i, request));
    if (shape_text(channels[i]) == shape_text(channels[0])) continue;
    throw DataError(
        "{} is {} but {} is {}, so they are no channels of one image: correct data.channels.",
        files.channel_files[i].string(), shape_text(channels[i]), files.image.string(),
        shape_text(channels[0]));
  }
  const RawArray& first = channels[0];
  RawArray image{first.axes,       Buffer<float>(),        false,       first.is_lossy,
                 first.voxel_size, first.exif_orientation, first.affine};
  image.axes.push_back({'C', static_cast<int>(count)});
  if (std::ranges::none_of(channels, &Index::empty, &RawArray::tile))
    (image.tile = first.tile).push_back(1);
  if (std::ranges::all_of(channels, [&](const RawArray& each) {
        return each.values.index() == first.values.index();
      }))
    std::visit([&]<class Values>(const Values& /*type*/) { image.values = Values(); },
               first.values);
  if (!allocate_values(files.image, request, image, std::nullopt)) return image;
  for (size_t i = 0; i < count; ++i) {
    std::visit(
        [&]<class Values>(const Values& from) {
          const auto interleave = [&]<class T>(Buffer<T>& to) {
            for (size_t pixel = 0; pixel < from.size(); ++pixel)
              to[pixel * count + i] = static_cast<T>(from[pixel]);
          };
          Values* same = std::get_if<Values>(&image.values);
          if (same != nullptr) return interleave(*same);
          interleave(std::get<Buffer<float>>(image.values));
        },
        channels[i].values);
  }
  return image;
}

}  // namespace starfeed
