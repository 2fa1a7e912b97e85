// For `starfeed predict`, which so reads and normalises files exactly as a daemon does.
#include <spdlog/spdlog.h>

#include <fstream>

#include "server/cache/spill.h"
#include "server/cli/commands.h"
#include "server/common/errors.h"
#include "server/common/windows_paths.h"
#include "server/config/config.h"
#include "server/config/reading_keys.h"
#include "server/config/schema.h"
#include "server/config/storage_keys.h"
#include "server/formats/readers.h"
#include "server/image/pixels.h"
#include "server/loading/outlines/canvas.h"
#include "server/loading/read_image.h"
#include "server/pairing/channel_files.h"
#include "server/pairing/name_affixes.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

ReadOptions reading_options(const ImageOptions& options) {
  const ConfigNode settings = load_settings(std::nullopt, options.assignments);
  std::vector<std::string_view> known = storage_schema().names();
  known.insert(known.end(), {"data", "cache_dir"});
  check_keys(settings, known);
  use_storage_keys(options.assignments);
  ReadOptions reading;
  if (const ConfigNode* data = settings.find("data")) read_keys(reading_schema(), *data, reading);
  return reading;
}

fs::path reachable(const std::string& path) {
  if (std::string address = path_from_text(path); is_remote(address)) return address;
  const std::optional<std::string> native = native_path(path);
  if (!native) throw DataError("{} {}.", path, kShareComplaint);
  return *native;
}

// Masks are left out, unless all files are named like them.
void add_images(Listing listing, int depth, Files& images) {
  const auto is_mask = [](const Listed& each) {
    return is_named_as(Role::kMask, each.stem.filename());
  };
  Files masks;
  for (Listed& file : listing.files) (is_mask(file) ? masks : images).push_back(std::move(file));
  for (const Listed& folder : listing.folders) {
    if (depth == 0 || is_mask(folder)) {
      spdlog::info("skipping the folder {}", printable(folder.path.string()));
      continue;
    }
    Listing inner = list_folder(folder.path);
    for (auto* entries : {&inner.files, &inner.folders}) {
      for (Listed& each : *entries)
        each = {each.path, folder.name / each.name, folder.name / each.stem};
    }
    std::ranges::move(inner.unread, std::back_inserter(listing.unread));
    add_images(std::move(inner), depth - 1, images);
  }
  if (images.empty()) {
    images = std::move(masks);
  } else if (!masks.empty()) {
    spdlog::info("skipping {} named like a mask, such as {}", count_of(std::ssize(masks), "file"),
                 printable(masks[0].path.string()));
  }
  // Reading each will say what to do with it.
  for (const fs::path& path : listing.unread)
    images.push_back({path, path.filename(), path.stem()});
}

// It changes when the file is saved again.
std::string stamp_of(const fs::path& image) {
  const fs::path file = Location(image).container;
  if (is_remote(file)) return remote_version(file);
  std::error_code error;
  return fmt::format("{} {}", fs::file_size(file, error),
                     fs::last_write_time(file, error).time_since_epoch().count());
}

// A model that was trained on stacks may be given single frames too.
std::string fitting_axes(const std::string& axes, const RawArray& image, int dimensions) {
  const auto count = std::ranges::count_if(image.axes, [](const Axis& a) { return a.size > 1; });
  std::string fitting = axes;
  for (const char frames : std::string_view(dimensions == 2 ? "TZ" : "T")) {
    if (std::ssize(fitting) > count) std::erase(fitting, frames);
  }
  return std::ssize(fitting) == count ? fitting : axes;
}

template <class T>
std::string numpy_type() {
  return fmt::format("{}{}", std::is_integral_v<T> ? (std::is_signed_v<T> ? 'i' : 'u') : 'f',
                     sizeof(T));
}

}  // namespace

void list_images(const ImageOptions& options) {
  constexpr int kDepth = 6;
  const ReadOptions reading = reading_options(options);
  Files images;
  for (const std::string& path : options.paths) {
    const fs::path given = normal_path(reachable(path));
    const bool is_plain_folder = is_folder(given) && !is_zarr(given);
    Files found;
    add_images(is_plain_folder ? list_folder(given) : list_files({"the path", {}, given}), kDepth,
               found);
    if (found.empty()) throw DataError("{} holds no image: correct the path.", path);
    std::ranges::move(found, std::back_inserter(images));
  }
  if (!reading.channel_files.empty()) images = join_channels(images, reading.channel_files);
  for (const Listed& each : images) {
    const fs::path stem = Location(each.path).container.parent_path() / each.stem.filename();
    for (const std::string& field : {path_as_text(each.path), stem.string(), stamp_of(each.path)})
      fmt::print("{}{}", field, '\0');
    for (const fs::path& file :
         each.channel_files.empty() ? std::vector{each.path} : each.channel_files)
      fmt::print("{}{}", file.empty() ? "-" : path_with_secrets(file), '\0');
    fmt::print("{}", '\0');
  }
}

void read_pixels(const ImageOptions& options) {
  constexpr size_t kMostInMemory = size_t{128} << 20;
  const fs::path output = reachable(options.output);
  FilePair pair{"", reachable(options.paths[0]), {}, {}, reading_options(options)};
  for (size_t i = 0; i < pair.options.channel_files.size(); ++i)
    pair.channel_files.push_back(options.paths.at(i) == "-" ? "" : reachable(options.paths[i]));
  if (!is_array_name(Location(pair.image).container)) list_files({"the path", {}, pair.image});

  const Spill spill(output.parent_path(), kMostInMemory);
  // The file's values may be on the disk three times: as read, as arranged and as written.
  const auto room = static_cast<double>(fs::space(output.parent_path()).available) / 3;
  AnnotatedPair files(pair);
  RawArray image = read_image(
      files, {.most_bytes = room, .as_shown = pair.options.orientation != Orientation::kStored});
  files.options.axes = fitting_axes(pair.options.axes, image, options.dimensions.value_or(3));
  const CanvasAxes axes(files, image);
  const Canvas& canvas = axes.canvas();
  const bool is_flat = canvas.shape[kZ] == 1;
  if (options.dimensions == 3 && is_flat) {
    throw DataError(
        "{} has one plane, but the model is for volumes: use another model, or name its "
        "axes in data.axes.",
        pair.image.string());
  }
  const int dimensions = options.dimensions.value_or(is_flat ? 2 : 3);
  const AxisLayout layout = axes.layout_of(image, dimensions);
  Json header{{"dimensions", dimensions},
              {"shape", {canvas.times, canvas.shape[kZ], canvas.shape[kY], canvas.shape[kX]}},
              {"voxel_size", image.voxel_size}};
  std::ofstream out(output, std::ios::binary);
  for (int64_t frame = 0; frame < layout.frame_count(); ++frame) {
    const Pixels pixels = prepare_pixels(pair.image, image.values, layout.frame(frame),
                                         pair.options.normalize, pair.options.nan);
    Json& scales = header["normalization"].emplace_back();
    for (const Normalization& each : pixels.normalization)
      scales.push_back({each.offset, each.range});
    std::visit(
        [&]<class T>(const Buffer<T>& values) {
          header["dtype"] = numpy_type<T>();
          out.write(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
        },
        pixels.values);
  }
  if (!out.flush())
    throw RunError("{} cannot be written: check the disk's free space.", output.string());
  fmt::print("{}\n", header.dump());
}

}  // namespace starfeed
