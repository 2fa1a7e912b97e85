#include "server/annotations/curves.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace starfeed {
namespace {

Point mixed(Point a, Point b, double share) {
  return {a.x + (b.x - a.x) * share, a.y + (b.y - a.y) * share};
}

double distance(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

double distance_to_segment(Point point, Point a, Point b) {
  const double square = (b.x - a.x) * (b.x - a.x) + (b.y - a.y) * (b.y - a.y);
  const double along = (point.x - a.x) * (b.x - a.x) + (point.y - a.y) * (b.y - a.y);
  return distance(point, mixed(a, b, square > 0 ? std::clamp(along / square, 0.0, 1.0) : 0));
}

// By de Casteljau's halving, with Java's limit on it.
void append_flattened(Ring& ring, Ring curve, int halvings_left) {
  constexpr double kFlatness = 0.01;
  const auto is_flat = [&](Point control) {
    return distance_to_segment(control, curve.front(), curve.back()) < kFlatness;
  };
  if (halvings_left == 0 || std::all_of(curve.begin(), curve.end(), is_flat)) {
    ring.push_back(curve.back());
    return;
  }
  Ring first_half;
  for (size_t left = curve.size(); left > 0; --left) {
    first_half.push_back(curve[0]);
    for (size_t i = 0; i + 1 < left; ++i) curve[i] = mixed(curve[i], curve[i + 1], 0.5);
  }
  append_flattened(ring, std::move(first_half), halvings_left - 1);
  append_flattened(ring, std::move(curve), halvings_left - 1);
}

// The second derivatives of a natural cubic spline, by Thomas's algorithm.
std::vector<double> curvatures(const std::vector<double>& times, const Ring& knots,
                               double Point::*axis) {
  std::vector<double> result(knots.size());
  std::vector<double> upper(knots.size());
  for (size_t i = 1; i + 1 < knots.size(); ++i) {
    const double before = times[i] - times[i - 1];
    const double after = times[i + 1] - times[i];
    const double bend = (knots[i + 1].*axis - knots[i].*axis) / after -
                        (knots[i].*axis - knots[i - 1].*axis) / before;
    const double pivot = 2 * (before + after) - before * upper[i - 1];
    upper[i] = after / pivot;
    result[i] = (6 * bend - before * result[i - 1]) / pivot;
  }
  for (size_t i = knots.size() - 1; i-- > 0;) result[i] -= upper[i] * result[i + 1];
  return result;
}

}  // namespace

void append_curve(Ring& ring, std::span<const Point> controls) {
  Ring curve{ring.back()};
  curve.insert(curve.end(), controls.begin(), controls.end());
  append_flattened(ring, std::move(curve), 10);
}

Ring ellipse(Point centre, Point one, Point other) {
  constexpr int kCorners = 360;
  Ring ring;
  for (int i = 0; i < kCorners; ++i) {
    const double angle = 2 * std::numbers::pi * i / kCorners;
    ring.push_back({centre.x + one.x * std::cos(angle) + other.x * std::sin(angle),
                    centre.y + one.y * std::cos(angle) + other.y * std::sin(angle)});
  }
  return ring;
}

Ring rounded_rectangle(Point corner, double width, double height, double diameter) {
  constexpr double kHandle = 4 * (std::numbers::sqrt2 - 1) / 3;
  const Point radius{std::min(diameter, width) / 2, std::min(diameter, height) / 2};
  Ring ring;
  for (const auto& [right, low] : {std::pair(0, 0), {1, 0}, {1, 1}, {0, 1}}) {
    const Point tip{corner.x + right * width, corner.y + low * height};
    Point from{tip.x, tip.y + (1 - 2 * low) * radius.y};
    Point to{tip.x + (1 - 2 * right) * radius.x, tip.y};
    if (right != low) std::swap(from, to);
    ring.push_back(from);
    append_curve(ring, std::array{mixed(from, tip, kHandle), mixed(to, tip, kHandle), to});
  }
  return ring;
}

Ring spline_through(const Ring& points, double length) {
  // Some points are repeated at both ends, which makes it nearly periodic.
  const int count = static_cast<int>(points.size());
  const int lead = std::min(7, count);
  Ring knots;
  std::vector<double> times;
  for (int i = -lead; i <= count + lead; ++i) {
    const Point point = points[(i + count) % count];
    times.push_back(knots.empty()
                        ? 0
                        : times.back() + std::max(std::sqrt(distance(point, knots.back())), 1e-3));
    knots.push_back(point);
  }
  Ring ring(std::max(static_cast<size_t>(length / 2), size_t{100}));
  const double step = (times[lead + count] - times[lead]) / static_cast<double>(ring.size() - 1);
  for (double Point::*axis : {&Point::x, &Point::y}) {
    const std::vector<double> bends = curvatures(times, knots, axis);
    size_t knot = lead;
    for (size_t i = 0; i < ring.size(); ++i) {
      const double time = times[lead] + static_cast<double>(i) * step;
      while (knot + 2 < times.size() && times[knot + 1] < time) ++knot;
      const double span = times[knot + 1] - times[knot];
      const auto part = [&](size_t end, double share) {
        return share * (knots[end].*axis + (share * share - 1) * bends[end] * span * span / 6);
      };
      const double done = (time - times[knot]) / span;
      ring[i].*axis = part(knot, 1 - done) + part(knot + 1, done);
    }
  }
  return ring;
}

double perimeter_of(const Ring& ring) {
  double length = 0;
  for (size_t i = 0; i < ring.size(); ++i) length += distance(ring[i], ring[(i + 1) % ring.size()]);
  return length;
}

double smoothed_perimeter_of(const Ring& ring) {
  Ring smooth = ring;
  for (size_t i = 1; i + 1 < ring.size(); ++i)
    smooth[i] = mixed(mixed(ring[i - 1], ring[i + 1], 0.5), ring[i], 1.0 / 3);
  return perimeter_of(smooth);
}

}  // namespace starfeed
