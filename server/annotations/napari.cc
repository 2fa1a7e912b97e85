// A shapes layer as napari saves it: a table with a row for each vertex.
#include <algorithm>
#include <cmath>
#include <map>

#include "server/annotations/annotation_files.h"
#include "server/annotations/curves.h"
#include "server/common/errors.h"
#include "server/formats/csv_reader.h"
#include "server/formats/text_file.h"

namespace starfeed {
namespace {

struct Shape {
  std::string type;
  Plane plane;
  std::map<double, Point> vertices{};
};

std::map<double, Shape> shapes_in(const std::string& file) {
  constexpr std::string_view kColumns[] = {"shape-type", "index",  "vertex-index", "axis-0",
                                           "axis-1",     "axis-2", "axis-3",       "axis-4"};
  std::map<double, Shape> shapes;
  for (TableRow& row : parse_table(file, read_text_file(file), kColumns, 3)) {
    const auto refuse = [&](std::string_view problem) {
      throw DataError("{}:{}: {}.", file, row.line, problem);
    };
    while (row.cells.size() > 5 && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() > 7)
      refuse("the shape has over four axes: draw it on one channel's image");
    std::vector<double> numbers;
    for (std::string& cell : std::span(row.cells).subspan(1)) {
      std::ranges::replace(cell, ',', '.');
      if (!(std::abs(numbers.emplace_back(parse_number<double>(cell).value_or(NAN))) < 1e9))
        refuse("the row has something other than a number: save the layer again");
    }
    const auto from_end = [&](int axis) {
      return axis + 2 < std::ssize(numbers) ? static_cast<int>(std::lround(numbers.rbegin()[axis]))
                                            : -1;
    };
    const Shape stated{lower_case(row.cells[0]), {from_end(3), from_end(2)}};
    Shape& shape = shapes.try_emplace(numbers[0], stated).first->second;
    if (shape.plane != stated.plane && shape.type != "path" && shape.type != "line")
      refuse("the shape does not lie in one plane: draw it in the view from above");
    // napari puts a pixel's centre at whole numbers.
    const Point point{numbers.back() + 0.5, numbers.rbegin()[1] + 0.5};
    if (!shape.vertices.try_emplace(numbers[1], point).second)
      refuse("the vertex is listed twice: save each layer to a file of its own");
  }
  return shapes;
}

}  // namespace

Annotations read_napari(const std::filesystem::path& file) {
  Filler filler(file);
  Annotations result;
  int id = 0;
  for (const auto& [index, shape] : shapes_in(file)) {
    Ring ring;
    for (const auto& vertex : shape.vertices) ring.push_back(vertex.second);
    if (shape.type == "ellipse" && ring.size() == 4) {  // They are the corners of its box.
      const auto half_way = [&](int to) {
        return Point{(ring[to].x - ring[0].x) / 2, (ring[to].y - ring[0].y) / 2};
      };
      ring =
          ellipse({ring[0].x + half_way(2).x, ring[0].y + half_way(2).y}, half_way(1), half_way(3));
    } else if (shape.type == "line" || shape.type == "path") {
      ring.clear();
    } else if (shape.type != "polygon" && shape.type != "rectangle") {
      throw DataError(
          "{} has a shape of the type \"{:.80}\", which is not napari's: save it again.",
          file.string(), shape.type);
    }
    result.add({.id = ++id, .plane = shape.plane, .area = filler.as_imagej({&ring, 1})});
  }
  return result;
}

}  // namespace starfeed
