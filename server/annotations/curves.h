// ImageJ's curves, as the polygons that it fills in their place.
#pragma once

#include "server/annotations/fill.h"

namespace starfeed {

// Appends a Bézier curve from the ring's last point, given its other two or three.
void append_curve(Ring& ring, std::span<const Point> controls);

Ring rounded_rectangle(Point corner, double width, double height, double diameter);

// A closed spline through the points. `length` sets how finely it is traced.
Ring spline_through(const Ring& points, double length);

double perimeter_of(const Ring& ring);
// Of a freehand outline, whose steps ImageJ averages in threes.
double smoothed_perimeter_of(const Ring& ring);

}  // namespace starfeed
