// Curves, as the polygons that are filled in their place. All but the ellipse are ImageJ's.
#pragma once

#include "server/annotations/fill.h"

namespace starfeed {

// Appends a Bézier curve from the ring's last point, given its other two or three.
void append_curve(Ring& ring, std::span<const Point> controls);

// `one` and `other` lead from the centre to the ends of its two axes.
Ring ellipse(Point centre, Point one, Point other);

Ring rounded_rectangle(Point corner, double width, double height, double diameter);

// A closed spline through the points. `length` sets how finely it is traced.
Ring spline_through(const Ring& points, double length);

double perimeter_of(const Ring& ring);
// Of a freehand outline, whose steps ImageJ averages in threes.
double smoothed_perimeter_of(const Ring& ring);

}  // namespace starfeed
