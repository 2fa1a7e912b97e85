#include "server/formats/tiff_description.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <optional>
#include <pugixml.hpp>

#include "server/common/errors.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::vector<Axis> stacked(std::vector<Axis> outer, const std::vector<Axis>& page) {
  outer.insert(outer.end(), page.begin(), page.end());
  return outer;
}

std::vector<Axis> imagej_axes(const std::string& text, const std::vector<Axis>& page) {
  const auto count = [&](const std::string& key) {
    const size_t at = text.find('\n' + key + '=');
    if (at == std::string::npos) return 1;
    return static_cast<int>(
        std::clamp(std::strtol(&text[at + key.size() + 2], nullptr, 10), 0L, 1L << 30));
  };
  std::vector<Axis> outer{{'T', count("frames")}, {'Z', count("slices")}, {'C', count("channels")}};
  // ImageJ itself has one order, but tifffile follows this key, which has the fastest axis first.
  if (const size_t at = text.find("\norder="); at != std::string::npos) {
    const std::string order = lower_case(text.substr(at + 7, 3));
    const auto place = [&](const Axis& axis) { return order.find(lower_case({&axis.name, 1})); };
    std::ranges::stable_sort(outer, std::greater(), place);
  }
  // ImageJ calls the pages of any plain stack slices, and some writers give only their number.
  if (count("frames") == 1 && count("channels") == 1) {
    outer = {{Axis::kUnnamed, std::max(count("images"), count("slices"))}};
  }
  return stacked(outer, page);
}

VoxelSize imagej_voxel_size(const std::string& text, const std::array<double, 2>& pixel_size) {
  const auto value = [&](const std::string& key, const std::string& otherwise) {
    const size_t at = text.find('\n' + key + '=');
    const size_t start = at + key.size() + 2;
    return at == std::string::npos ? otherwise : text.substr(start, text.find('\n', start) - start);
  };
  const std::string unit = value("unit", "");
  // ImageJ leaves out a spacing of 1.
  return {
      std::strtod(value("spacing", "1").c_str(), nullptr) * micrometres_in(value("zunit", unit)),
      pixel_size[0] * micrometres_in(value("yunit", unit)), pixel_size[1] * micrometres_in(unit)};
}

pugi::xml_node find_element(const pugi::xml_node& parent, std::string_view name) {
  return parent.find_node([&](const pugi::xml_node& node) {
    const std::string_view full = node.name();
    return full.substr(full.find(':') + 1) == name;
  });
}

// Each TiffData says which planes some pages hold. Returns nothing if they are in order.
std::vector<int64_t> ome_places(const fs::path& file, const pugi::xml_node& pixels,
                                const std::vector<Axis>& outer, int directories) {
  std::vector<int64_t> places(directories, -1);
  std::vector<bool> filled(directories);
  int listed = 0;
  bool sound = true;
  for (const pugi::xml_node& data : pixels.children()) {
    if (!std::string_view(data.name()).ends_with("TiffData")) continue;
    double plane = 0;
    for (const Axis& axis : outer) {
      plane =
          plane * axis.size + data.attribute((std::string("First") + axis.name).c_str()).as_int();
    }
    const int64_t first = data.attribute("IFD").as_int();
    const int count =
        data.attribute("PlaneCount").as_int(data.attribute("IFD").empty() ? directories : 1);
    for (int64_t page = first; sound && page < first + count; ++page, ++plane, ++listed) {
      sound = page >= 0 && page < directories && plane >= 0 && plane < directories &&
              places[page] < 0 && !filled[static_cast<size_t>(plane)];
      if (sound) filled[places[page] = static_cast<int64_t>(plane)] = true;
    }
  }
  if (!sound || (listed != 0 && listed != directories)) {
    throw DataError(
        "{} lacks some of its OME planes, or has them in other files: save it again as one TIFF, "
        "e.g. from Fiji.",
        file.string());
  }
  return std::ranges::is_sorted(places) ? std::vector<int64_t>() : places;
}

std::optional<std::vector<Axis>> ome_axes(const fs::path& file, const std::string& text,
                                          const std::vector<Axis>& page, TiffStack& stack) {
  pugi::xml_document xml;
  if (!xml.load_string(text.c_str())) return std::nullopt;
  const pugi::xml_node pixels = find_element(xml, "Pixels");
  const std::string order = pixels.attribute("DimensionOrder").value();
  if (order.size() != 5 || !order.starts_with("XY")) return std::nullopt;

  const auto samples = std::ranges::find(page, Axis::kSamples, &Axis::name);
  std::vector<Axis> outer;
  for (const char name : {order[4], order[3], order[2]}) {
    const int size = pixels.attribute((std::string("Size") + name).c_str()).as_int(1);
    outer.push_back({name, name == 'C' ? std::max(1, size / std::max(samples->size, 1)) : size});
  }
  if (count_values(outer) == static_cast<double>(stack.pages)) {
    stack.places = ome_places(file, pixels, outer, static_cast<int>(stack.pages));
  }
  for (int axis = 0; axis < 3; ++axis) {
    const std::string key = std::string("PhysicalSize") + "ZYX"[axis];
    stack.voxel_size[axis] =
        pixels.attribute(key.c_str()).as_double() *
        micrometres_in(pixels.attribute((key + "Unit").c_str()).as_string("um"));
  }
  return stacked(outer, page);
}

std::optional<std::vector<Axis>> tifffile_axes(const std::string& text,
                                               const std::vector<Axis>& page) {
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object() || !json.contains("shape") || !json["shape"].is_array())
    return std::nullopt;
  std::vector<Axis> axes;
  for (const auto& size : json["shape"]) {
    if (!size.is_number_unsigned() || size > 1 << 30) return std::nullopt;
    axes.push_back({Axis::kUnnamed, size.get<int>()});
  }
  const std::string names =
      json.contains("axes") && json["axes"].is_string() ? json["axes"].get<std::string>() : "";
  for (size_t i = 0; i < axes.size() && names.size() == axes.size(); ++i) {
    if (std::string_view("ZYXCT").find(names[i]) != std::string::npos) axes[i].name = names[i];
  }
  // tifffile also stores a 3x64x64 array as colour planes, whatever its axes mean.
  std::vector<Axis> page_axes = page;
  std::erase_if(page_axes, [](const Axis& axis) { return axis.size == 1; });
  for (auto axis = axes.rbegin(); axis != axes.rend() && !page_axes.empty(); ++axis) {
    if (axis->size == 1) continue;
    // A tool that turned or cropped the pages may have kept their description.
    if (axis->size != page_axes.back().size) return std::nullopt;
    if (page_axes.back().name == Axis::kSamples && axis->name == Axis::kUnnamed)
      *axis = page_axes.back();
    page_axes.pop_back();
  }
  return axes;
}

}  // namespace

bool names_associated_image(const std::string& text) {
  static const RE2 kWords(R"((?i)\b(thumbnail|label|macro|overview|preview)\b)", RE2::Latin1);
  return RE2::PartialMatch(text, kWords);
}

int count_associated_series(const std::string& xml) {
  pugi::xml_document document;
  if (xml.find("OME") == std::string::npos || !document.load_string(xml.c_str())) return 0;
  int count = 0;
  const pugi::xml_node first = find_element(document, "Image");
  for (auto image = first.next_sibling(first.name()); !image.empty();
       image = image.next_sibling(first.name()))
    count += names_associated_image(image.attribute("Name").value()) ? 1 : 0;
  return count;
}

TiffStack describe_stack(const fs::path& file, const std::string& description,
                         const std::vector<Axis>& page, int directories,
                         const std::array<double, 2>& pixel_size) {
  TiffStack stack{stacked({{Axis::kUnnamed, directories}}, page), directories};
  std::optional<std::vector<Axis>> axes;
  bool may_lack_directories = true;
  if (description.starts_with("ImageJ=") || description.starts_with("SCIFIO=")) {
    axes = imagej_axes(description, page);
    stack.voxel_size = imagej_voxel_size(description, pixel_size);
  } else if (is_aperio(description)) {
    constexpr std::string_view kKey = "|MPP = ";
    if (const size_t at = description.find(kKey); at != std::string::npos)
      stack.voxel_size[1] = stack.voxel_size[2] =
          std::strtod(&description[at + kKey.size()], nullptr);
  } else if (description.starts_with('{')) {
    axes = tifffile_axes(description, page);
    may_lack_directories = description.find("\"truncated\": true") != std::string::npos;
    // A stack that was appended page by page describes only its first.
    if (axes && count_values(*axes) == count_values(page) && directories > 1) axes.reset();
  } else if (description.find("OME") != std::string::npos) {
    axes = ome_axes(file, description, page, stack);
    may_lack_directories = false;
  }
  if (!axes) return stack;

  const double pages = count_values(*axes) / count_values(page);
  const bool contiguous = may_lack_directories && directories == 1 && pages >= 1 && pages < 1e9 &&
                          pages == std::floor(pages);
  if (pages != directories && !contiguous) {
    throw DataError(
        "{} has {}, but its description is of {:g}: it is cut short, holds several images or is "
        "part of a set. Copy it again, or save each image to a file of its own.",
        file.string(), count_of(directories, "page"), pages);
  }
  stack.axes = *axes;
  stack.pages = static_cast<int64_t>(pages);
  return stack;
}

}  // namespace starfeed
