// Draws one view of one slice of a sample.
#pragma once

#include <opencv2/core.hpp>

#include "server/preview/contact_sheet.h"
#include "server/preview/shown_sample.h"

namespace starfeed {

struct Slice {
  int row_axis;
  int column_axis;
  Vec3 through;   // A pixel of the grid, in pixels of the image.
  cv::Size size;  // On the sheet.
};

// RGB, 8 bits.
cv::Mat draw_panel(Panel panel, const ShownSample& sample, const stardist::Spec& spec,
                   const Slice& slice);

cv::Vec3b class_colour(int number);

}  // namespace starfeed
