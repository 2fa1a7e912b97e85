#include "server/formats/zarr_metadata.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/base/half.h"
#include "server/formats/json_file.h"
#include "server/formats/text_file.h"
#include "server/formats/tiff_description.h"
#include "server/storage/input_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

// Writers give null for a key that they have no value for.
Json without_null_keys(Json value) {
  for (auto item = value.begin(); value.is_structured() && item != value.end();) {
    *item = without_null_keys(std::move(*item));
    item = value.is_object() && item->is_null() ? value.erase(item) : std::next(item);
  }
  return value;
}

// An empty object if there is no such file.
Json load(const fs::path& file) {
  constexpr size_t kMostBytes = 64 << 20;
  const std::optional<std::string> text = read_if_present(file, kMostBytes);
  if (!text) return Json::object();
  if (text->size() > kMostBytes) refuse_damaged(file, "it is too large for metadata");
  // Labels may list a colour for each id, and the parser is slow to filter long lists of objects.
  return without_null_keys(
      Json::parse(*text, [&](int depth, Json::parse_event_t event, const Json& value) {
        if (depth > 32) refuse_damaged(file, "it is nested too deeply");
        return event != Json::parse_event_t::key || value != "image-label";
      }));
}

Json attributes_of(const fs::path& folder) {
  const Json node = load(folder / "zarr.json");
  const Json all =
      node.empty() ? load(folder / ".zattrs") : node.value("attributes", Json::object());
  return all.value("ome", all);
}

[[noreturn]] void refuse_feature(const fs::path& folder, const std::string& feature) {
  throw DataError(
      "{} uses the Zarr feature {}, which is not supported: save it again with Blosc, zstd or gzip "
      "alone.",
      folder.string(), feature.substr(0, 80));
}

Index read_sizes(const fs::path& folder, const Json& list, size_t count) {
  Index sizes;
  for (const Json& size : list) {
    if (!size.is_number_integer() || size < 1 || size > 1 << 28)
      refuse_damaged(folder, "a size is impossible");
    sizes.push_back(size);
  }
  if (sizes.size() != count)
    refuse_damaged(folder, "its chunks and its shape differ in their axes");
  return sizes;
}

ZarrCodec codec_named(const fs::path& folder, const std::string& name) {
  if (name == "blosc") return ZarrCodec::kBlosc;
  if (name == "zstd") return ZarrCodec::kZstd;
  if (name == "gzip" || name == "zlib") return ZarrCodec::kZlib;
  if (name == "crc32c") return ZarrCodec::kChecksum;
  refuse_feature(folder, name);
}

void read_fill(const Json& fill, ZarrArray& array) {
  uint64_t bits = 0;
  if (array.type.kind == 'f' && !fill.is_null()) {
    // "NaN" and "Infinity" are text. Neither is data, so they need not be told apart.
    const double value = fill.is_number() ? fill.get<double>() : NAN;
    const float single = std::abs(value) < 1e38 ? static_cast<float>(value) : NAN;
    bits = array.type.bytes == 8   ? std::bit_cast<uint64_t>(value)
           : array.type.bytes == 4 ? std::bit_cast<uint32_t>(single)
           : std::isnan(single)    ? 0x7E00
                                   : to_half(single);
  } else if (fill.is_number_integer()) {
    bits = fill.get<uint64_t>();
  } else if (!fill.is_null() && fill != 0) {
    bits = fill.get<bool>() ? 1 : 0;
  }
  if (array.type.big_endian) bits = __builtin_bswap64(bits) >> (64 - 8 * array.type.bytes);
  std::memcpy(array.fill.data(), &bits, sizeof bits);
}

void read_version_2(const Json& node, ZarrArray& array) {
  array.chunk_shape = array.file_shape =
      read_sizes(array.folder, node.at("chunks"), array.axes.size());
  array.key_separator = node.value("dimension_separator", Json()) == "/" ? '/' : '.';
  if (node.at("order") == "F") std::reverse(array.order.begin(), array.order.end());
  if (const Json filters = node.value("filters", Json()); !filters.empty())
    refuse_feature(array.folder, filters.dump());
  if (node.contains("compressor"))
    array.codecs = {codec_named(array.folder, node.at("compressor").at("id"))};
}

void read_codecs(const Json& codecs, ZarrArray& array) {
  for (const Json& codec : codecs) {
    const std::string name = codec.is_string() ? codec : codec.at("name");
    const Json options =
        codec.is_string() ? Json::object() : codec.value("configuration", Json::object());
    if (name == "bytes") {
      array.type.big_endian = options.value("endian", "little") == "big";
    } else if (name == "transpose") {
      Index order;
      for (const Json& axis : options.at("order"))
        order.push_back(axis.is_number_unsigned() ? axis.get<int64_t>() : -1);
      if (!std::ranges::is_sorted(array.order) || !std::ranges::is_permutation(order, array.order))
        refuse_feature(array.folder, codec.dump());
      array.order = order;
    } else if (name == "sharding_indexed" && codecs.size() == 1 && !array.is_sharded) {
      array.is_sharded = true;
      array.chunk_shape = read_sizes(array.folder, options.at("chunk_shape"), array.axes.size());
      array.index_is_first = options.value("index_location", "end") == "start";
      ZarrArray index = array;
      read_codecs(options.at("index_codecs"), index);
      array.index_has_checksum = index.codecs == std::vector{ZarrCodec::kChecksum};
      if (index.type.big_endian || index.order != array.order ||
          (!index.codecs.empty() && !array.index_has_checksum)) {
        refuse_feature(array.folder, options.at("index_codecs").dump());
      }
      read_codecs(options.at("codecs"), array);
    } else {
      array.codecs.push_back(codec_named(array.folder, name));
    }
  }
}

void read_version_3(const Json& node, ZarrArray& array) {
  const Json& grid = node.at("chunk_grid");
  if (grid.at("name") != "regular") refuse_feature(array.folder, grid.dump());
  if (!node.value("storage_transformers", Json()).empty())
    refuse_feature(array.folder, "storage_transformers");
  array.chunk_shape = array.file_shape =
      read_sizes(array.folder, grid.at("configuration").at("chunk_shape"), array.axes.size());
  const Json& keys = node.at("chunk_key_encoding");
  const bool plain = keys.at("name") == "v2";
  if (!plain && keys.at("name") != "default") refuse_feature(array.folder, keys.dump());
  const Json options = keys.value("configuration", Json::object());
  array.key_separator = options.value("separator", plain ? "." : "/") == "/" ? '/' : '.';
  if (!plain) array.key_prefix = {'c', array.key_separator};
  read_codecs(node.at("codecs"), array);
}

// Zarr 3 names types in words.
std::string type_code(const Json& node) {
  const Json& type = node.at(node.contains("dtype") ? "dtype" : "data_type");
  if (type == "bool") return "|b1";
  for (const std::string kind : {"uint", "int", "float"}) {
    for (const int bytes : {1, 2, 4, 8}) {
      if (type == kind + std::to_string(8 * bytes)) return fmt::format("<{}{}", kind[0], bytes);
    }
  }
  return type.is_string() ? type.get<std::string>() : type.dump();
}

void name_axes(const Json& names, ZarrArray& array) {
  if (!names.is_array() || names.size() != array.axes.size()) return;
  for (size_t i = 0; i < names.size(); ++i) {
    const Json axis = names[i].is_object() ? names[i] : Json{{"name", names[i]}};
    const std::string type = axis.value("type", "");
    if (const Json name = axis.value("name", Json()); type == "time" || type == "channel") {
      array.axes[i].name = Axis::named(type);
    } else if (name.is_string()) {
      array.axes[i].name = Axis::named(name.get<std::string>());
    }
  }
}

std::optional<ZarrArray> describe_array(const fs::path& folder) {
  const Json modern = load(folder / "zarr.json");
  const Json node = modern.empty() ? load(folder / ".zarray") : modern;
  if (!node.contains("shape")) return std::nullopt;
  ZarrArray array{.folder = folder,
                  .metadata = folder / (modern.empty() ? ".zarray" : "zarr.json"),
                  .type = NumberType(folder, type_code(node))};
  for (const int64_t size : read_sizes(folder, node.at("shape"), node.at("shape").size())) {
    array.axes.push_back({Axis::kUnnamed, static_cast<int>(size)});
    array.order.push_back(std::ssize(array.order));
  }
  modern.empty() ? read_version_2(node, array) : read_version_3(node, array);
  read_fill(node.value("fill_value", Json()), array);
  name_axes(node.value("dimension_names", attributes_of(folder).value("_ARRAY_DIMENSIONS", Json())),
            array);
  return array;
}

void apply_multiscale(const Json& multiscale, const Json& level, ZarrArray& array) {
  // Before version 0.3 there were always these five.
  const Json axes = multiscale.value("axes", Json{"t", "c", "z", "y", "x"});
  name_axes(axes, array);
  for (size_t i = 0; i < array.axes.size() && axes.size() == array.axes.size(); ++i) {
    const size_t axis = std::string_view("ZYX").find(array.axes[i].name);
    if (axis == std::string::npos || !axes.at(i).is_object()) continue;
    array.voxel_size[axis] = micrometres_in(axes.at(i).value("unit", ""));
    for (const Json* owner : {&level, &multiscale}) {
      for (const Json& step : owner->value("coordinateTransformations", Json::array())) {
        if (step.contains("scale")) array.voxel_size[axis] *= step.at("scale").at(i).get<double>();
      }
    }
  }
}

bool has_plane(const ZarrArray& array, const std::array<int, 2>& plane) {
  const auto has = [&](const Axis& axis) { return std::ranges::count(array.axes, axis) > 0; };
  return has({'Y', plane[0]}) && has({'X', plane[1]});
}

// bioformats2raw numbers a file's images from 0, and a slide's label and overview come last.
bool has_one_series(const fs::path& store) {
  const fs::path xml = store / "OME/METADATA.ome.xml";
  const int others = is_file(xml) ? count_associated_series(read_text_file(xml)) : 0;
  return attributes_of(store / "0").contains("multiscales") &&
         !path_exists(store / std::to_string(1 + others));
}

ZarrArray describe(const fs::path& path, const ReadRequest& request) {
  if (std::optional<ZarrArray> array = describe_array(path)) {
    // What lies above a store may be forbidden.
    const Json group =
        path.extension() == ".zarr" ? Json::object() : attributes_of(path.parent_path());
    for (const Json& multiscale : group.value("multiscales", Json::array())) {
      for (const Json& level : multiscale.at("datasets")) {
        if (level.at("path") == path.filename().string())
          apply_multiscale(multiscale, level, *array);
      }
    }
    return *array;
  }
  const Json attributes = attributes_of(path);
  if (attributes.contains("bioformats2raw.layout") && has_one_series(path))
    return describe(path / "0", request);
  if (!attributes.contains("multiscales")) {
    if (is_remote(path) && !is_file(path / "zarr.json") && !is_file(path / ".zgroup"))
      throw DataError("{} holds no Zarr metadata: correct the address.", path.string());
    throw DataError(
        "{} is neither a Zarr array nor an OME-Zarr image: name the one inside it, as in a.zarr/0 "
        "or a.zarr/labels/nuclei.",
        path.string());
  }
  const Json& multiscale = attributes.at("multiscales").at(0);
  std::optional<ZarrArray> full;
  for (const Json& level : multiscale.at("datasets")) {
    const std::string name = level.at("path");
    std::optional<ZarrArray> array;
    if (!name.starts_with('/') && name.find("..") == std::string::npos)
      array = describe_array(path / name);
    if (!array && !full)
      refuse_damaged(path, fmt::format("its level {} is missing", name.substr(0, 80)));
    if (!array) continue;
    apply_multiscale(multiscale, level, *array);
    if (request.plane[0] == 0 || has_plane(*array, request.plane)) return *array;
    if (!full) full = array;
  }
  if (!full) refuse_damaged(path, "it lists no level");
  return *full;
}

}  // namespace

ZarrArray describe_zarr(const fs::path& path, const ReadRequest& request) {
  try {
    return describe(path.has_filename() ? path : path.parent_path(), request);
  } catch (const Json::exception& error) {
    refuse_damaged(path, fmt::format("its metadata: {}", reason_of(error)));
  }
}

}  // namespace starfeed
