// LabelMe's JSON, which X-AnyLabeling writes too: a list of shapes.
#include <absl/strings/escaping.h>
#include <sys/mman.h>

#include <cmath>
#include <map>

#include "server/annotations/annotation_files.h"
#include "server/annotations/curves.h"
#include "server/common/file_descriptor.h"
#include "server/formats/json_file.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

using nlohmann::json;

// The shape "mask" is a PNG of the box that starts at `corner`.
Area area_of_picture(const std::string& base64, Point corner, Filler& filler) {
  const FileDescriptor copy(memfd_create("mask", MFD_CLOEXEC));
  RawArray picture;
  try {
    if (std::string png; absl::Base64Unescape(base64, &png))
      std::ignore = write(copy.get(), png.data(), png.size());
    picture = read_png(fmt::format("/proc/self/fd/{}", copy.get()),
                       {.role = ReadRequest::Role::kMask, .most_bytes = 1 << 28});
  } catch (const DataError&) {
    refuse_damaged(filler.file(), "the picture of a shape cannot be read");
  }
  const int width = picture.axes[1].size;
  const size_t step = picture.axes[2].size * picture.value_bytes();
  const uint8_t* next = picture.bytes().data();
  Area area;
  for (int y = static_cast<int>(corner.y), rows = picture.axes[0].size; rows > 0; ++y, --rows) {
    for (int x = static_cast<int>(corner.x), end = x + width; x < end; ++x, next += step) {
      if (*next == 0) continue;
      if (area.empty() || area.back().y != y || area.back().end != x) {
        filler.count_vertices(2);
        area.push_back({0, y, x, x, 0});
      }
      ++area.back().end;
    }
  }
  return area;
}

// A point or a line has none.
Area area_of(const json& shape, const std::string& type, Filler& filler) {
  Ring ring;
  for (const json& point : shape.at("points")) ring.push_back({point.at(0), point.at(1)});
  if (ring.size() < 2 || type.starts_with("point") || type.starts_with("line")) return {};
  filler.check(ring);
  const Point a = ring[0];
  const Point b = ring[1];
  if (type == "mask") return area_of_picture(shape.at("mask"), a, filler);
  if (type == "rectangle" && ring.size() == 2) ring = {a, {b.x, a.y}, b, {a.x, b.y}};
  if (type == "circle") ring = ellipse(a, {b.x - a.x, b.y - a.y}, {a.y - b.y, b.x - a.x});
  return filler.as_imagej({&ring, 1});
}

Annotations shapes_of(const std::string& file, const json& root) {
  Filler filler(file);
  // Shapes with one label and one group are one object.
  std::map<std::pair<std::string, json>, size_t> groups;
  std::vector<Annotation> objects;
  for (const json& shape : root.at("shapes")) {
    const json& given_type = member(shape, "shape_type");
    const std::string type = given_type.is_null() ? "polygon" : text_of(given_type);
    const std::string label = text_of(member(shape, "label"));
    const bool is_box = type.ends_with("rectangle") || type == "rotation";
    const json& group = member(shape, "group_id");
    const size_t place = group.is_null() || is_box
                             ? objects.size()
                             : groups.try_emplace({label, group}, objects.size()).first->second;
    if (place == objects.size()) {
      objects.push_back({.id = static_cast<int>(place) + 1,
                         .kind = is_box ? Annotation::Kind::kBox : Annotation::Kind::kPlain,
                         .class_name = label == "__ignore__"     ? "Ignore"
                                       : label == "_background_" ? "Background"
                                                                 : label});
    }
    std::ranges::copy(area_of(shape, type, filler), std::back_inserter(objects[place].area));
  }
  Annotations result;
  if (const json& height = member(root, "imageHeight"); !height.is_null())
    result.shape = {index_of(file, height), index_of(file, root.at("imageWidth"))};
  for (Annotation& object : objects) {
    object.area = union_of(std::move(object.area));
    result.add(std::move(object));
  }
  return result;
}

}  // namespace

Annotations read_labelme(const std::filesystem::path& file) {
  Annotations result;
  read_json_file(file, "LabelMe's JSON", [&](const json& root) { result = shapes_of(file, root); });
  return result;
}

}  // namespace starfeed
