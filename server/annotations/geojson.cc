// GeoJSON as QuPath writes it: a feature, a list of them or a collection.
#include <fmt/format.h>

#include "server/annotations/annotation_files.h"
#include "server/annotations/fill.h"
#include "server/formats/json_file.h"

namespace starfeed {
namespace {

using nlohmann::json;

void add_polygon(const json& polygon, Filler& filler, std::vector<Run>& runs) {
  std::vector<Ring> rings;
  for (const json& points : polygon) {
    Ring& ring = rings.emplace_back();
    for (const json& point : points) ring.push_back({point.at(0), point.at(1)});
  }
  const Area area = filler.as_java(rings);
  runs.insert(runs.end(), area.begin(), area.end());
}

void add_geometry(const json& geometry, Filler& filler, std::vector<Run>& runs) {
  const std::string type = geometry.at("type");
  if (type == "Polygon") {
    add_polygon(geometry.at("coordinates"), filler, runs);
  } else if (type == "MultiPolygon") {
    for (const json& polygon : geometry.at("coordinates")) add_polygon(polygon, filler, runs);
  } else if (type == "GeometryCollection") {
    for (const json& part : geometry.at("geometries")) add_geometry(part, filler, runs);
  } else if (!type.ends_with("Point") && !type.ends_with("LineString")) {
    throw DataError("{} has the type \"{}\", which is not GeoJSON's: export it again.",
                    filler.file(), type.substr(0, 80));
  }
}

std::string class_of(const json& classification) {
  if (const json& names = member(classification, "names"); !names.is_null())
    return fmt::format("{}", fmt::join(names.get<std::vector<std::string>>(), ": "));
  const json& name = classification.is_object() ? member(classification, "name") : classification;
  return name.is_null() ? "" : text_of(name);
}

class Reader {
 public:
  explicit Reader(const std::string& file) : filler_(file) {}

  void read(const json& node) {
    if (node.is_array()) {
      for (const json& each : node) read(each);
    } else if (node.contains("features")) {
      read(node["features"]);
    } else {
      read_feature(node);
    }
  }

  Annotations result;

 private:
  void read_feature(const json& feature) {
    const json& properties = member(feature, "properties");
    const json& geometry = feature.contains("geometry") ? feature["geometry"] : feature;
    const json& nucleus = member(feature, "nucleusGeometry");
    const json& plane = member(geometry, "plane");
    Annotation own{.id = ++count_, .class_name = class_of(member(properties, "classification"))};
    if (const json& name = member(properties, "name"); !name.is_null())
      own.object = own.name = text_of(name);
    for (const auto& [key, index] : {std::pair("t", &own.plane.t), std::pair("z", &own.plane.z)})
      *index = member(plane, key).is_null() ? 0 : index_of(filler_.file(), plane[key]);
    const auto add = [&](Annotation::Kind kind, const json& shape) {
      std::vector<Run> runs;
      add_geometry(shape, filler_, runs);
      Annotation annotation = own;
      annotation.kind = kind;
      annotation.area = union_of(std::move(runs));
      result.add(std::move(annotation));
    };
    if (!geometry.is_null())
      add(nucleus.is_null() ? Annotation::Kind::kPlain : Annotation::Kind::kCell, geometry);
    if (!nucleus.is_null()) add(Annotation::Kind::kNucleus, nucleus);
    if (const json& children = member(properties, "childObjects"); !children.is_null())
      read(children);
  }

  Filler filler_;
  int count_ = 0;
};

}  // namespace

Annotations read_geojson(const std::filesystem::path& file) {
  Reader reader(file);
  read_json_file(file, "GeoJSON", [&](const json& root) { reader.read(root); });
  return std::move(reader.result);
}

}  // namespace starfeed
