// Aperio ImageScope's XML: layers of regions. pugixml knows no entity that a file declares.
#include <algorithm>
#include <pugixml.hpp>

#include "server/annotations/annotation_files.h"
#include "server/annotations/curves.h"
#include "server/common/errors.h"
#include "server/formats/text_file.h"

namespace starfeed {
namespace {

constexpr size_t kMostHoles = 10'000;

double coordinate(const std::string& file, const pugi::xml_node& vertex, const char* axis) {
  std::string text(trimmed(vertex.attribute(axis).value()));
  std::replace(text.begin(), text.end(), ',', '.');  // It writes numbers as Windows is set to.
  if (const std::optional<double> value = parse_number<double>(text)) return *value;
  throw DataError("{} has a vertex whose {} is \"{}\", not a number: export it again.", file, axis,
                  text.substr(0, 80));
}

// Empty for an arrow, a ruler or a counter.
Ring ring_of(const std::string& file, const pugi::xml_node& region) {
  enum Type { kFreehand, kRectangle, kEllipse };
  const int type = region.attribute("Type").as_int();
  Ring ring;
  if (type > kEllipse) return ring;
  for (const pugi::xml_node& vertex : region.child("Vertices").children("Vertex"))
    ring.push_back({coordinate(file, vertex, "X"), coordinate(file, vertex, "Y")});
  if (type == kFreehand || ring.size() != 2) return ring;
  const Point a = ring[0];
  const Point b = ring[1];
  if (type == kRectangle) return {a, {b.x, a.y}, b, {a.x, b.y}};
  return ellipse({(a.x + b.x) / 2, (a.y + b.y) / 2}, {(b.x - a.x) / 2, 0}, {0, (b.y - a.y) / 2});
}

// MoNuSAC's layers have no name, but an attribute without a value. "Description" is the default
// one.
std::string class_of(const pugi::xml_node& layer) {
  std::string name = layer.attribute("Name").value();
  for (const pugi::xml_node& attribute : layer.child("Attributes").children("Attribute")) {
    const std::string key = attribute.attribute("Name").value();
    const std::string value = attribute.attribute("Value").value();
    if (name.empty()) name = key == "Description" ? value : value.empty() ? key : "";
  }
  return name;
}

// A negative region is cut out of the larger ones of its layer.
void add_layer(Annotations& layer, const Annotations& holes, Annotations& result) {
  result.skipped += layer.skipped + holes.skipped;
  for (Annotation& each : layer.all) {
    for (const Annotation& hole : holes.all) {
      if (hole.pixels < each.pixels && !hole.box.intersect(each.box).empty())
        each.area = without(each.area, hole.area);
    }
    each.box = {};
    each.pixels = 0;
    result.add(std::move(each));
  }
}

}  // namespace

Annotations read_imagescope(const std::filesystem::path& file) {
  std::string text = read_text_file(file);
  pugi::xml_document xml;
  const pugi::xml_parse_result parsed = xml.load_buffer_inplace(text.data(), text.size());
  if (!parsed || !xml.child("Annotations")) {
    throw DataError("{} is not ImageScope's XML ({}): export it again.", file.string(),
                    parsed ? "it does not start with <Annotations>" : parsed.description());
  }
  Filler filler(file);
  Annotations result;
  int id = 0;
  for (const pugi::xml_node& node : xml.child("Annotations").children("Annotation")) {
    Annotations layer;
    Annotations holes;
    for (const pugi::xml_node& region : node.child("Regions").children("Region")) {
      const Ring ring = ring_of(file, region);
      (region.attribute("NegativeROA").as_bool() ? holes : layer)
          .add({.id = ++id,
                .class_name = class_of(node),
                .name = region.attribute("Text").value(),
                .area = filler.as_java({&ring, 1})});
    }
    if (holes.all.size() > kMostHoles) {
      throw DataError("{} has over {} negative regions in one layer: split the layer.",
                      file.string(), kMostHoles);
    }
    add_layer(layer, holes, result);
  }
  return result;
}

}  // namespace starfeed
