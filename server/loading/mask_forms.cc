#include "server/loading/mask_forms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/pairing/file_listing.h"

namespace starfeed {

Buffer<uint64_t> ids_of_colours(const std::string& file, const RawValues& raw,
                                const AxisLayout& reading) {
  const int channels = reading.channels;
  AxisLayout pixels = reading;
  pixels.channels = 1;
  Buffer<uint64_t> ids;
  ids.reserve(volume(reading.shape));
  std::visit(
      [&]<class T>(const Buffer<T>& values) {
        if constexpr (sizeof(T) <= 2) {
          constexpr int kBits = 8 * sizeof(T);
          bool grey = true;
          uint64_t most_opaque = 0;
          bool has_value = false;
          pixels.for_each_index([&](int64_t i) {
            const auto part = [&](int c) {
              return uint64_t{
                  static_cast<std::make_unsigned_t<T>>(values[i + c * reading.strides[3]])};
            };
            const bool transparent = channels % 2 == 0 && part(channels - 1) == 0;
            const bool coloured = channels > 2;
            most_opaque = std::max(most_opaque, part(channels - 1));
            has_value = has_value || part(channels - 1) != 0 || (coloured && part(0) != part(1));
            grey = grey && (transparent || !coloured || (part(0) == part(1) && part(1) == part(2)));
            ids.push_back(transparent ? 0
                          : coloured  ? (part(0) << kBits | part(1)) << kBits | part(2)
                                      : part(0));
          });
          if (channels == 4 && has_value && most_opaque < (1U << kBits) / 8) {
            throw DataError(
                "{} has four channels, and the last is no opacity: merge them into one label "
                "image, as objects cannot overlap.",
                file);
          }
          for (uint64_t& id : ids) id = grey ? id % (1U << kBits) : id;
        }
      },
      raw);
  return ids;
}

RawArray read_object_folder(const std::filesystem::path& folder, const ReadRequest& request,
                            std::vector<std::string>& warnings) {
  const std::vector<Listed> files = list_folder(folder).files;
  if (files.empty()) {
    throw DataError("{} has no mask file: add one for each object, or remove the image.",
                    folder.string());
  }
  RawArray merged{{}, Buffer<uint32_t>()};
  auto& ids = std::get<Buffer<uint32_t>>(merged.values);
  int64_t overlaps = 0;
  for (uint32_t id = 1; id <= (request.with_values ? files.size() : 1); ++id) {
    const std::string file = files[id - 1].path;
    RawArray object = read_array(file, request);
    AxisLayout reading;
    if (object.axes.back().name == Axis::kSamples) {
      reading.channels = object.axes.back().size;
      object.axes.pop_back();
    }
    if (id == 1) merged.axes = object.axes;
    merged.is_lossy = merged.is_lossy || object.is_lossy;
    if (!request.with_values) break;
    if (object.axes != merged.axes || reading.channels > 4 ||
        (reading.channels > 1 && object.value_bytes() > 2)) {
      throw DataError(
          "{} is not a plain mask of the size of {}: export each object at the image's size.", file,
          files[0].path.string());
    }
    if (id == 1) ids.assign(static_cast<size_t>(merged.value_count()), 0);
    if (reading.channels > 1) {
      reading.shape[kX] = static_cast<int>(ids.size());
      reading.strides = {0, 0, reading.channels, 1};
      object.values = ids_of_colours(file, object.values, reading);
    }
    std::visit(
        [&](const auto& values) {
          const auto first =
              std::find_if(values.begin(), values.end(), [](auto value) { return value != 0; });
          for (size_t i = first - values.begin(); i < ids.size(); ++i) {
            if (values[i] == 0) continue;
            if (values[i] != *first) {
              throw DataError(
                  "{} has several values besides 0, but in a folder of masks each file is one "
                  "object. If these are label images, name them like their images.",
                  file);
            }
            overlaps += std::exchange(ids[i], id) != 0 ? 1 : 0;
          }
        },
        object.values);
  }
  if (overlaps > 0) {
    warnings.push_back(fmt::format("the objects in {} overlap in {}, where the later file wins",
                                   folder.string(), count_of(overlaps, "pixel")));
  }
  return merged;
}

RawArray read_plane_masks(const std::map<int, std::filesystem::path>& planes, const RawArray& image,
                          const ReadRequest& request) {
  const std::string first = planes.begin()->second;
  RawArray stack = read_array(first, {.role = request.role, .with_values = false});
  const std::vector<Axis> plane_axes = stack.axes;
  const double depth = image.value_count() / stack.value_count();
  if (const auto& [z, file] = *planes.rbegin(); depth != std::floor(depth) || z >= depth) {
    throw DataError(
        "{} is named as plane {} of a stack, but its image has no such plane of its size: check "
        "that the two belong together.",
        file.string(), z);
  }
  stack.axes.insert(stack.axes.begin(), {'Z', static_cast<int>(std::min(depth, 0x1p30))});
  if (!allocate_values(first, request, stack, std::nullopt)) return stack;
  std::ranges::fill(stack.bytes(), 0);
  for (const auto& [z, file] : planes) {
    RawArray plane = read_array(file, request);
    if (plane.axes != plane_axes || plane.values.index() != stack.values.index()) {
      throw DataError("{} is not a plain mask of the size and type of {}: export all planes alike.",
                      file.string(), first);
    }
    stack.is_lossy = stack.is_lossy || plane.is_lossy;
    std::ranges::copy(plane.bytes(), &stack.bytes()[z * plane.bytes().size()]);
  }
  return stack;
}

void clear_values(Mask& mask, std::span<const std::string> values) {
  std::vector<int64_t> ids{0};
  std::vector<uint32_t> table{0};
  for (const int64_t id : std::span(mask.ids).subspan(1)) {
    const bool stays = std::ranges::count(values, std::to_string(id)) == 0;
    table.push_back(stays ? ids.size() : 0);
    if (stays) ids.push_back(id);
  }
  table.push_back(ids.size());
  if (ids.size() < mask.ids.size()) mask.recode(std::move(ids), table);
}

void label_components(Mask& mask, MaskKind kind, const SizeCheck& check) {
  if (kind != MaskKind::kPieces) {
    std::vector<uint32_t> table(mask.ids.size(), kind == MaskKind::kBinary ? 1 : 0);
    table[0] = kind == MaskKind::kBinary ? 0 : 1;
    table.push_back(2);
    mask.recode({0, 1}, table);
  }
  const Buffer<Run> runs = mask.runs();
  ComponentFinder finder;
  const std::span<const Component> pieces = finder.connected(runs, mask.shape);
  if (check) check(pieces.size(), runs.size(), 1);
  std::vector<int64_t> ids(pieces.size() + 1);
  std::iota(ids.begin(), ids.end(), 0);
  std::vector<uint32_t> table(mask.ids.size(), 0);
  table.push_back(ids.size());
  mask.recode(std::move(ids), table);
  mask.warnings.clear();  // They were about the old ids.
  for (int64_t piece = 0; piece < std::ssize(pieces); ++piece) {
    for (const uint32_t i : pieces[piece].runs) mask.paint(runs[i], piece + 1);
  }
}

}  // namespace starfeed
