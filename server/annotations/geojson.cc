// GeoJSON as QuPath writes it: a feature, a list of them or a collection.
#include <fmt/format.h>

#include "server/annotations/annotation_files.h"
#include "server/annotations/fill.h"
#include "server/formats/json_file.h"

namespace starfeed {
namespace {

using nlohmann::json;

Area area_of_polygon(const json& polygon, Filler& filler) {
  std::vector<Ring> rings;
  for (const json& points : polygon) {
    Ring& ring = rings.emplace_back();
    for (const json& point : points) ring.push_back({point.at(0), point.at(1)});
  }
  return filler.as_java(rings);
}

void add_geometry(const json& geometry, Filler& filler, std::vector<Area>& polygons) {
  const std::string type = geometry.at("type");
  if (type == "Polygon") {
    polygons.push_back(area_of_polygon(geometry.at("coordinates"), filler));
  } else if (type == "MultiPolygon") {
    for (const json& polygon : geometry.at("coordinates"))
      polygons.push_back(area_of_polygon(polygon, filler));
  } else if (type == "GeometryCollection") {
    for (const json& part : geometry.at("geometries")) add_geometry(part, filler, polygons);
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

// QuPath 0.2 has the type as the id, and 0.3 as `object_type`.
Annotation::Kind kind_of(const json& feature) {
  using Kind = Annotation::Kind;
  constexpr std::pair<std::string_view, Kind> kTypes[] = {
      {"detection", Kind::kDetection},
      {"PathDetectionObject", Kind::kDetection},
      {"cell", Kind::kCellWithoutNucleus},
      {"PathCellObject", Kind::kCellWithoutNucleus},
      {"tile", Kind::kFrame},
      {"PathTileObject", Kind::kFrame},
      {"tmaCore", Kind::kFrame},
      {"tma_core", Kind::kFrame},
      {"TMACoreObject", Kind::kFrame}};
  if (!member(feature, "nucleusGeometry").is_null()) return Kind::kCell;
  const json& properties = member(feature, "properties");
  for (const json* type : {&member(properties, "objectType"), &member(properties, "object_type"),
                           &member(feature, "id")}) {
    for (const auto& [name, kind] : kTypes) {
      if (type->is_string() && type->get_ref<const std::string&>() == name) return kind;
    }
  }
  return Kind::kPlain;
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
    Annotation common{.id = ++count_, .class_name = class_of(member(properties, "classification"))};
    common.is_starred = trimmed(common.class_name).ends_with('*');
    if (const json& name = member(properties, "name"); !name.is_null())
      common.object = common.name = text_of(name);
    for (const auto& [key, index] :
         {std::pair("t", &common.plane.t), std::pair("z", &common.plane.z)})
      *index = member(plane, key).is_null() ? 0 : index_of(filler_.file(), plane[key]);
    const auto add = [&](Annotation::Kind kind, const json& shape) {
      std::vector<Area> polygons;
      add_geometry(shape, filler_, polygons);
      Annotation annotation = common;
      annotation.kind = kind;
      set_polygons(annotation, std::move(polygons));
      result.add(std::move(annotation));
    };
    if (const json& type = member(geometry, "type"); type == "Point" || type == "MultiPoint") {
      const json& places = geometry.at("coordinates");
      for (const json& place : type == "Point" ? json::array({places}) : places) {
        const Point point{place.at(0), place.at(1)};
        filler_.check({point});
        const auto x = static_cast<int>(point.x);
        result.add({.id = common.id,
                    .kind = Annotation::Kind::kPoint,
                    .plane = common.plane,
                    .area = {{0, static_cast<int>(point.y), x, x + 1, 0}}});
      }
    } else if (!geometry.is_null()) {
      add(kind_of(feature), geometry);
    }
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
  reader.result.settle_points();
  return std::move(reader.result);
}

}  // namespace starfeed
