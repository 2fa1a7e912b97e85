// From outlines to pixels. Tools differ at the rim, so each has its own rule.
#pragma once

#include "server/annotations/annotation.h"

namespace starfeed {

// Pixel (0, 0) spans 0 to 1.
struct Point {
  double x;
  double y;
};

// It closes by itself. What lies within an odd number of rings is inside.
using Ring = std::vector<Point>;

// Fills the outlines of one file, within limits that hold for all of them. Throws DataError.
class Filler {
 public:
  static constexpr double kFarthest = 1 << 20;        // Of a vertex, from the origin.
  static constexpr int64_t kMostCrossings = 1 << 27;  // Of a row of pixels, by an outline.

  explicit Filler(std::string file) : file_(std::move(file)) {}

  const std::string& file() const { return file_; }
  void count_vertices(int64_t count);
  void check(const Ring& ring);

  // Java2D, and so QuPath, takes the pixels whose upper left corner is inside.
  Area as_java(std::span<const Ring> rings);
  // ImageJ takes those whose centre is inside, or on a right or lower edge.
  Area as_imagej(std::span<const Ring> rings);
  Area imagej_oval(int left, int top, int width, int height);
  // COCO traces the ring on a grid that is five times as fine, and cuts it to the image.
  Area as_coco(const Ring& ring, int height, int width);
  // The lengths of background and object in turn, down the columns.
  Area from_run_lengths(std::span<const int64_t> lengths, int height, int width);

 private:
  // Where a row goes in or out, as (y, x). Of columns, it is (x, y).
  using Crossings = std::vector<std::pair<int, int>>;

  void count_crossings(int64_t count);
  void check_all(std::span<const Ring> rings);
  Area from_columns(Crossings columns);

  std::string file_;
  int64_t vertices_ = 0;
  int64_t crossings_ = 0;
};

// `runs` may be in any order, and may overlap.
Area union_of(std::vector<Run> runs);
// Gives the annotation their union. If several are larger than specks, it keeps those too.
void set_polygons(Annotation& annotation, std::vector<Area> polygons);
Area without(const Area& area, const Area& hole);

}  // namespace starfeed
