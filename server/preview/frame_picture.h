// One plane of a whole frame, with its outlines.
#pragma once

#include <opencv2/core.hpp>

#include "server/image/source_image.h"

namespace starfeed {

// Along each axis, the plane that crosses the most objects.
Vec3 busiest_pixel(const SourceImage& frame);

// RGB, 8 bits, `side` pixels along its longer side. Throws DataError.
cv::Mat render_frame(const SourceImage& frame, int across_axis, int plane, int side);

}  // namespace starfeed
