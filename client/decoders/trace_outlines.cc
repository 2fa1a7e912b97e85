#include "client/decoders/trace_outlines.h"

namespace starfeed {
namespace {

struct Heading {
  int dy;
  int dx;
  // From a corner, to the pixel that lies ahead and on the right.
  int right_y;
  int right_x;
};

// East, and on clockwise.
constexpr std::array<Heading, 4> kHeadings{
    {{0, 1, 0, 0}, {1, 0, 0, -1}, {0, -1, -1, -1}, {-1, 0, -1, 0}}};

}  // namespace

std::vector<Corner> trace_outlines(const int32_t* labels, const Vec3& shape) {
  std::vector<Corner> corners;
  std::vector<bool> is_top_traced(volume(shape));
  for_each_pixel({{}, shape}, [&](const Vec3& start) {
    auto [z, y, x] = start;
    const int64_t index = flat_index(shape, z, y, x);
    const int32_t label = labels[index];
    if (label == 0 || (y > 0 && labels[index - shape[kX]] == label) || is_top_traced[index]) return;
    const auto is_on_the_right = [&, z = z](int heading, int from_y, int from_x) {
      const int row = from_y + kHeadings[heading].right_y;
      const int column = from_x + kHeadings[heading].right_x;
      return row >= 0 && row < shape[kY] && column >= 0 && column < shape[kX] &&
             labels[flat_index(shape, z, row, column)] == label;
    };
    corners.push_back({label, start});
    for (int heading = 0;;) {
      if (heading == 0) is_top_traced[flat_index(shape, z, y, x)] = true;
      y += kHeadings[heading].dy;
      x += kHeadings[heading].dx;
      if (!is_on_the_right(heading, y, x)) {
        heading = (heading + 1) % 4;
      } else if (is_on_the_right((heading + 3) % 4, y, x)) {
        heading = (heading + 3) % 4;
      } else {
        continue;
      }
      if (heading == 0 && Vec3{z, y, x} == start) return;
      corners.push_back({0, {z, y, x}});
    }
  });
  return corners;
}

}  // namespace starfeed
