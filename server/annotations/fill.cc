#include "server/annotations/fill.h"

#include <algorithm>
#include <cmath>

#include "server/formats/json_file.h"

namespace starfeed {
namespace {

template <class Visit>
void for_each_edge(std::span<const Ring> rings, const Visit& visit) {
  for (const Ring& ring : rings) {
    for (size_t i = 0; i < ring.size(); ++i) visit(ring[i], ring[(i + 1) % ring.size()]);
  }
}

// Precondition: each row has an even number.
Area between(std::vector<std::pair<int, int>> crossings) {
  std::sort(crossings.begin(), crossings.end());
  std::vector<Run> runs;
  for (size_t i = 0; i + 1 < crossings.size(); i += 2)
    runs.push_back({0, crossings[i].first, crossings[i].second, crossings[i + 1].second, 0});
  return union_of(std::move(runs));
}

int rounded(double value) { return static_cast<int>(std::floor(value + 0.5)); }

}  // namespace

Area union_of(std::vector<Run> runs) {
  std::ranges::sort(runs, {}, [](const Run& run) { return std::pair(run.y, run.begin); });
  Area area;
  for (const Run& run : runs) {
    if (run.begin >= run.end) continue;
    if (area.empty() || area.back().y != run.y || area.back().end < run.begin) area.push_back(run);
    area.back().end = std::max(area.back().end, run.end);
  }
  return area;
}

void set_polygons(Annotation& annotation, std::vector<Area> polygons) {
  std::vector<Run> runs;
  for (const Area& polygon : polygons) runs.insert(runs.end(), polygon.begin(), polygon.end());
  annotation.area = union_of(std::move(runs));
  std::erase_if(polygons, [](const Area& polygon) {
    int64_t pixels = 0;
    for (const Run& run : polygon) pixels += run.end - run.begin;
    return pixels <= 4;
  });
  if (polygons.size() > 1) annotation.polygons = std::move(polygons);
}

Area without(const Area& area, const Area& hole) {
  Area rest;
  for (Run run : area) {
    auto cut = std::partition_point(hole.begin(), hole.end(), [&](const Run& each) {
      return std::pair(each.y, each.end) <= std::pair(run.y, run.begin);
    });
    for (; cut != hole.end() && cut->y == run.y && cut->begin < run.end; ++cut) {
      if (run.begin < cut->begin) rest.push_back({0, run.y, run.begin, cut->begin, 0});
      run.begin = cut->end;
    }
    if (run.begin < run.end) rest.push_back(run);
  }
  return rest;
}

void Filler::count_vertices(int64_t count) {
  vertices_ += count;
  if (vertices_ > kMostVertices) refuse_vertices(file_);
}

void Filler::count_crossings(int64_t count) {
  crossings_ += count;
  if (crossings_ <= kMostCrossings) return;
  throw DataError(
      "{} has outlines that are over {} pixels long in all: check that they are in pixels, or "
      "split the file.",
      file_, kMostCrossings);
}

void Filler::check(const Ring& ring) {
  count_vertices(std::ssize(ring));
  for (const Point& point : ring) {
    if (std::abs(point.x) <= kFarthest && std::abs(point.y) <= kFarthest) continue;
    throw DataError(
        "{} has a vertex at x = {:g}, y = {:g}, which is in no image: export it in pixels.", file_,
        point.x, point.y);
  }
}

void Filler::check_all(std::span<const Ring> rings) {
  for (const Ring& ring : rings) check(ring);
  for_each_edge(rings,
                [&](Point a, Point b) { count_crossings(std::abs(rounded(a.y) - rounded(b.y))); });
}

Area Filler::as_java(std::span<const Ring> rings) {
  // It counts in whole 1024ths of a pixel, which decides the pixels that lie on an edge.
  constexpr int kBits = 10;
  constexpr int64_t kOne = 1 << kBits;
  const auto fixed = [](double value) { return static_cast<int64_t>(value * kOne); };
  const auto next_whole = [](int64_t value) { return (value + kOne - 1) >> kBits; };
  check_all(rings);
  Crossings crossings;
  for_each_edge(rings, [&](Point top, Point bottom) {
    if (top.y > bottom.y) std::swap(top, bottom);
    const int64_t first = next_whole(fixed(top.y));
    const int64_t end = next_whole(fixed(bottom.y));
    if (first == end) return;
    const int64_t across = fixed(bottom.x) - fixed(top.x);
    const int64_t down = fixed(bottom.y) - fixed(top.y);
    int64_t x = fixed(top.x) + (first * kOne - fixed(top.y)) * across / down;
    for (int64_t y = first; y < end; ++y, x += across * kOne / down)
      crossings.emplace_back(y, next_whole(x));
  });
  return between(std::move(crossings));
}

Area Filler::as_imagej(std::span<const Ring> rings) {
  constexpr double kTieBreak = 1e-8;
  check_all(rings);
  Crossings crossings;
  for_each_edge(rings, [&](Point top, Point bottom) {
    if (top.y > bottom.y) std::swap(top, bottom);
    for (int y = rounded(top.y); y < rounded(bottom.y); ++y) {
      const double x = top.x + (y + 0.5 - top.y) * (bottom.x - top.x) / (bottom.y - top.y);
      crossings.emplace_back(y, rounded(x + kTieBreak));
    }
  });
  return between(std::move(crossings));
}

Area Filler::imagej_oval(int left, int top, int width, int height) {
  count_crossings(int64_t{2} * height);
  const auto square = [](int at, int size) {
    const double radius = size / 2.0;
    return (at + 0.5 - radius) * (at + 0.5 - radius) / (radius * radius);
  };
  Area area;
  int margin = width / 2;
  for (int y = 0; y < height; ++y) {
    const auto is_inside = [&](int x) { return square(x, width) + square(y, height) <= 1; };
    while (margin > 0 && is_inside(margin - 1)) --margin;
    while (2 * margin < width && !is_inside(margin)) ++margin;
    if (2 * margin < width) area.push_back({0, top + y, left + margin, left + width - margin, 0});
  }
  return area;
}

// A row goes in or out between two columns wherever just one of them holds it.
Area Filler::from_columns(Crossings columns) {
  for (size_t i = 0, count = columns.size(); i < count; ++i)
    columns.emplace_back(columns[i].first + 1, columns[i].second);
  const Area differences = between(std::move(columns));
  for (const Run& run : differences) count_crossings(run.end - run.begin);
  Crossings rows;
  for (const Run& run : differences) {
    for (int y = run.begin; y < run.end; ++y) rows.emplace_back(y, run.y);
  }
  return between(std::move(rows));
}

Area Filler::as_coco(const Ring& ring, int height, int width) {
  constexpr int kFine = 5;
  const auto fine = [](double value) { return static_cast<int>(std::trunc(kFine * value + 0.5)); };
  check(ring);
  for_each_edge({&ring, 1}, [&](Point a, Point b) {
    count_crossings(rounded(std::max(std::abs(a.x - b.x), std::abs(a.y - b.y))));
  });
  Crossings columns;
  std::optional<std::array<int, 2>> last;
  const auto step_to = [&](const std::array<int, 2>& at) {
    const auto [x, y] = std::exchange(last, at).value_or(at);
    const int left = at[0] < x ? at[0] : at[0] - 1;
    if (at[0] == x || left % kFine != kFine / 2 || left / kFine >= width) return;
    const double row = (std::min(y, at[1]) + 0.5) / kFine - 0.5;
    columns.emplace_back(left / kFine, std::ceil(std::clamp<double>(row, 0, height)));
  };
  for_each_edge({&ring, 1}, [&](Point a, Point b) {
    std::array from{fine(a.x), fine(a.y)};
    std::array to{fine(b.x), fine(b.y)};
    const int along = std::abs(from[0] - to[0]) >= std::abs(from[1] - to[1]) ? 0 : 1;
    const bool backwards = from[along] > to[along];
    if (backwards) std::swap(from, to);
    const int steps = to[along] - from[along];
    const double slope = static_cast<double>(to[1 - along] - from[1 - along]) / std::max(steps, 1);
    for (int step = 0; step <= steps; ++step) {
      const int done = backwards ? steps - step : step;
      const double across = from[1 - along] + slope * done + 0.5;
      std::array<int, 2> at{};
      at[along] = from[along] + done;
      at[1 - along] = static_cast<int>(across);
      step_to(at);
    }
  });
  return from_columns(std::move(columns));
}

Area Filler::from_run_lengths(std::span<const int64_t> lengths, int height, int width) {
  const int64_t pixels = int64_t{height} * width;
  count_vertices(std::ssize(lengths));
  Crossings columns;
  int64_t at = 0;
  size_t used = 0;
  for (; used < lengths.size() && lengths[used] >= 0 && lengths[used] <= pixels - at; ++used) {
    const int64_t end = at + lengths[used];
    if (used % 2 == 1) count_crossings(lengths[used] / height);
    while (used % 2 == 1 && at < end) {
      const int64_t x = at / height;
      columns.emplace_back(x, at % height);
      at = std::min(end, (x + 1) * height);
      columns.emplace_back(x, at - x * height);
    }
    at = end;
  }
  if (used != lengths.size() || at != pixels) {
    throw DataError("{} has run lengths that do not add up to {}x{} pixels: export it again.",
                    file_, height, width);
  }
  return from_columns(std::move(columns));
}

}  // namespace starfeed
