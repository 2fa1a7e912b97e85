#include "server/preview/painter.h"

#include <numbers>

#include "kernels/cpu/opencv.h"

namespace starfeed {
namespace {

using Colour = cv::Vec3b;

// In the order of paint::Plain.
const Colour kPlainColours[] = {{0, 0, 0}, {70, 90, 140}, {170, 170, 170}, {70, 70, 70}};

// Okabe and Ito's colours, which the colour-blind can tell apart, and a few more.
Colour colour_of(uint64_t number) {
  static const Colour kColours[] = {{230, 159, 0},   {86, 180, 233}, {0, 200, 140},
                                    {240, 228, 66},  {255, 90, 40},  {224, 130, 190},
                                    {150, 120, 255}, {150, 230, 90}, {255, 170, 160},
                                    {0, 230, 230},   {200, 160, 110}};
  return kColours[number % std::size(kColours)];
}

// For a share from 0 to 1.
Colour magma(float share) {
  static const cv::Mat kBgr = [] {
    cv::Mat levels(1, 256, CV_8U);
    for (int i = 0; i < levels.cols; ++i) levels.at<uint8_t>(i) = static_cast<uint8_t>(i);
    cv::Mat bgr;
    cv::applyColorMap(levels, bgr, cv::COLORMAP_MAGMA);
    return bgr;
  }();
  const auto& colour =
      kBgr.at<Colour>(static_cast<int>(255 * (share > 0 ? std::min(share, 1.0F) : 0)));
  return {colour[2], colour[1], colour[0]};
}

// The hue is the direction, red to the right, and the brightness is the length.
Colour colour_of_vector(float down, float right) {
  cv::Vec3f colour;
  for (int c = 0; c < 3; ++c) {
    const float angle = 2 * std::numbers::pi_v<float> * static_cast<float>(c) / 3;
    colour[c] =
        127.5F * (std::hypot(down, right) + right * std::cos(angle) + down * std::sin(angle));
  }
  return colour;
}

Colour colour_for(const Paint& meaning) {
  if (const auto* level = std::get_if<paint::Level>(&meaning)) return magma(level->share);
  if (const auto* way = std::get_if<paint::Direction>(&meaning))
    return colour_of_vector(way->down, way->right);
  if (const auto* kind = std::get_if<paint::Class>(&meaning)) return class_colour(kind->number);
  return kPlainColours[std::get<paint::Plain>(meaning)];
}

cv::Vec3f tint(size_t channel, size_t channels) {
  static const cv::Vec3f kTints[] = {{255, 0, 0},   {0, 255, 0},   {0, 0, 255},  {128, 128, 128},
                                     {0, 128, 128}, {128, 0, 128}, {128, 128, 0}};
  if (channels == 1) return {255, 255, 255};
  if (channels == 2 && channel == 0) return {255, 0, 255};
  return kTints[channel % std::size(kTints)];
}

// A few bright spots do not count. Precondition: there are values.
float nearly_highest(std::vector<float> values) {
  const auto place = values.end() - 1 - std::ssize(values) / 50;
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

}  // namespace

cv::Vec3b class_colour(int number) { return colour_of(number - 1); }

Painter::Painter(const ShownSample& sample, const Slice& slice, cv::Size size)
    : sample_(sample), slice_(slice), size_(size), shape_(cropped(sample.patch, sample.crop)) {
  const auto [low, high] = std::minmax_element(sample.source.begin(), sample.source.end());
  if (*high > 16 && *high > *low) {  // Not normalised.
    black_ = *low;
    white_ = *high;
  }
  // A step can lift all of a bright ground above 1. One scale for both keeps them comparable.
  white_ = std::max({white_, nearly_highest(sample.source), nearly_highest(sample.image)});
}

cv::Mat Painter::picture(const std::vector<float>& image) const {
  const size_t channels = image.size() / volume(shape_);
  const Vec3& crop = sample_.crop;
  return fill([&](const Vec3& at) {
    const int64_t pixel =
        flat_index(shape_, at[kZ] - crop[kZ], at[kY] - crop[kY], at[kX] - crop[kX]);
    cv::Vec3f sum;
    for (size_t c = 0; c < channels; ++c) {
      sum += tint(c, channels) *
             std::clamp((image[pixel * channels + c] - black_) / (white_ - black_), 0.0F, 1.0F);
    }
    return Colour(sum);
  });
}

cv::Mat Painter::outlines() const {
  cv::Mat out = image();
  const auto label = [&](int y, int x) {
    return sample_.label_at(
        shown_at(std::clamp(y, 0, out.rows - 1), std::clamp(x, 0, out.cols - 1)));
  };
  out.forEach<Colour>([&](Colour& colour, const int* at) {
    const int y = at[0];
    const int x = at[1];
    const int64_t id = label(y, x);
    if (id < 0) colour = colour / 2 + kPlainColours[paint::kIgnored] / 2;
    if (id > 0 && (label(y - 1, x) != id || label(y + 1, x) != id || label(y, x - 1) != id ||
                   label(y, x + 1) != id)) {
      colour = colour_of(id);
    }
  });
  return out;
}

cv::Mat Painter::panel(const Panel& panel) const {
  constexpr int kFractionBits = 4;
  const PanelContent content = panel.show(sample_.arrays, slice_);
  cv::Mat out = content.paint ? fill([&](const Vec3& at) { return colour_for(content.paint(at)); })
                              : image() * 0.6;
  for (const PanelContent::Polygon& polygon : content.polygons) {
    const auto along = [&](int axis, double offset, int pixels) {
      return (polygon.centre[axis] - sample_.crop[axis] + offset + 0.5) * pixels / shape_[axis] -
             0.5;
    };
    const auto place = [&](const paint::Direction& offset) {
      return cv::Point(cv::Point2d(along(slice_.column_axis, offset.right, out.cols),
                                   along(slice_.row_axis, offset.down, out.rows)) *
                       (1 << kFractionBits));
    };
    std::vector<cv::Point> corners(polygon.corners.size());
    std::ranges::transform(polygon.corners, corners.begin(), place);
    const Colour colour = colour_of(polygon.id);
    cv::polylines(out, corners, true, colour, 1, cv::LINE_AA, kFractionBits);
    cv::circle(out, place({}), 1 << kFractionBits, colour, cv::FILLED, cv::LINE_AA, kFractionBits);
  }
  return out;
}

Vec3 Painter::shown_at(int y, int x) const {
  Vec3 at = slice_.through;
  const auto set = [&](int axis, int position, int pixels) {
    at[axis] = sample_.crop[axis] + static_cast<int>((position + 0.5) * shape_[axis] / pixels);
  };
  set(slice_.row_axis, y, size_.height);
  set(slice_.column_axis, x, size_.width);
  return at;
}

cv::Mat Painter::fill(const std::function<Colour(const Vec3&)>& colour_at) const {
  cv::Mat out(size_, CV_8UC3);
  for (int y = 0; y < out.rows; ++y) {
    for (int x = 0; x < out.cols; ++x) out.at<Colour>(y, x) = colour_at(shown_at(y, x));
  }
  return out;
}

}  // namespace starfeed
