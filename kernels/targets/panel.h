// What a target shows of a sample in `starfeed preview`. It says what each pixel means, and the
// preview picks the colours. Positions are in the patch, before any crop.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <variant>

#include "kernels/base/shape.h"
#include "kernels/encoding/encoding.h"

namespace starfeed {

namespace paint {
struct Level {
  float share;  // From 0 to 1.
};
struct Direction {
  float down;
  float right;
};
struct Class {
  int number;  // From 1.
};
enum Plain { kBackground, kIgnored, kUnknownClass, kClassZero };
}  // namespace paint

using Paint = std::variant<paint::Plain, paint::Level, paint::Direction, paint::Class>;

// A plane of the patch.
struct Slice {
  int row_axis;
  int column_axis;
  Vec3 through{};  // A pixel of the targets' grid.
};

// One sample's, as a client gets them, in float32 and with "labels".
struct SampleArrays {
  template <class T>
  std::span<const T> get(const std::string& name) const {
    return values_in<T>(by_name.at(name));
  }

  std::map<std::string, std::vector<std::byte>> by_name;
};

struct PanelContent {
  struct Polygon {
    int64_t id;
    Vec3 centre;
    std::vector<paint::Direction> corners;  // From the centre.
  };

  std::function<Paint(const Vec3& pixel)> paint;  // Without it, the image shows through.
  std::vector<Polygon> polygons{};
};

struct Panel {
  static constexpr std::string_view kClasses = "classes";  // The first one of that name is shown.

  std::string_view name;
  std::function<PanelContent(const SampleArrays&, const Slice&)> show;
};

// For arrays that have every pixel of the patch. `paint_at` gets the place of each that is not
// ignored.
inline PanelContent by_pixel(const SampleArrays& arrays, const Vec3& patch,
                             std::function<Paint(int64_t)> paint_at) {
  return {[labels = arrays.get<int64_t>("labels"), patch,
           paint_at = std::move(paint_at)](const Vec3& at) {
    const int64_t pixel = flat_index(patch, at[kZ], at[kY], at[kX]);
    return labels[pixel] < 0 ? paint::kIgnored : paint_at(pixel);
  }};
}

}  // namespace starfeed
