// Renders one slice of a sample, as RGB with 8 bits.
#pragma once

#include <opencv2/core.hpp>

#include "server/preview/shown_sample.h"

namespace starfeed {

// It must not outlive the sample.
class Painter {
 public:
  Painter(const ShownSample& sample, const Slice& slice, cv::Size size);

  cv::Mat source() const { return picture(sample_.source); }
  cv::Mat image() const { return picture(sample_.image); }
  cv::Mat outlines() const;
  cv::Mat panel(const Panel& panel) const;

 private:
  cv::Mat picture(const std::vector<float>& image) const;
  // The pixel of the patch that one of the picture shows.
  Vec3 shown_at(int y, int x) const;
  cv::Mat fill(const std::function<cv::Vec3b(const Vec3&)>& colour_at) const;

  const ShownSample& sample_;
  Slice slice_;
  cv::Size size_;
  Vec3 shape_;  // Of the image.
  float black_ = 0;
  float white_ = 1;
};

cv::Vec3b class_colour(int number);

}  // namespace starfeed
