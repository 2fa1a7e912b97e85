#include "server/preview/panels.h"

#include <map>
#include <numbers>

#include "kernels/cpu/opencv.h"
#include "kernels/labels/components.h"
#include "kernels/targets/stardist/ray_faces.h"

namespace starfeed {
namespace {

using Colour = cv::Vec3b;

const Colour kIgnored(70, 90, 140);
const Colour kUnknown(170, 170, 170);
const Colour kClassZero(70, 70, 70);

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
  const auto& colour = kBgr.at<Colour>(static_cast<int>(255 * share));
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

// A few bright spots do not count. Precondition: there are values.
float nearly_highest(std::vector<float> values) {
  const auto place = values.end() - 1 - std::ssize(values) / 50;
  std::nth_element(values.begin(), place, values.end());
  return *place;
}

class Painter {
 public:
  Painter(const ShownSample& sample, const stardist::Spec& spec, const Slice& slice)
      : sample_(sample), spec_(spec), slice_(slice), shape_(spec.inner()) {
    const auto [low, high] = std::minmax_element(sample.source.begin(), sample.source.end());
    if (*high > 16 && *high > *low) {  // Not normalised.
      black_ = *low;
      white_ = *high;
    }
    // A step can lift all of a bright ground above 1. One scale for both keeps them comparable.
    white_ = std::max({white_, nearly_highest(sample.source), nearly_highest(sample.image)});
  }

  cv::Mat picture(const std::vector<float>& image) const {
    const size_t channels = image.size() / volume(shape_);
    return paint({1, 1, 1}, [&](int64_t pixel) {
      cv::Vec3f sum;
      for (size_t c = 0; c < channels; ++c) {
        sum += tint(c, channels) *
               std::clamp((image[pixel * channels + c] - black_) / (white_ - black_), 0.0F, 1.0F);
      }
      return Colour(sum);
    });
  }

  cv::Mat outlines() const {
    cv::Mat out = picture(sample_.image);
    const auto label = [&](int y, int x) {
      return sample_.labels[shown_at({1, 1, 1}, std::clamp(y, 0, out.rows - 1),
                                     std::clamp(x, 0, out.cols - 1))];
    };
    out.forEach<Colour>([&](Colour& colour, const int* at) {
      const int y = at[0];
      const int x = at[1];
      const int64_t own = label(y, x);
      if (own < 0) colour = colour / 2 + kIgnored / 2;
      if (own > 0 && (label(y - 1, x) != own || label(y + 1, x) != own || label(y, x - 1) != own ||
                      label(y, x + 1) != own)) {
        colour = colour_of(own);
      }
    });
    return out;
  }

  cv::Mat probability() const {
    return paint(spec_.grid, [&](int64_t cell) {
      return sample_.prob[cell] < 0 ? kIgnored : magma(sample_.prob[cell]);
    });
  }

  cv::Mat flows() const {
    return paint_labelled([&](int64_t pixel) {
      const auto along = [&](int axis) {
        return sample_.flows[(pixel + 1) * spec_.dimensions + axis - 3];
      };
      return colour_of_vector(along(slice_.row_axis), along(slice_.column_axis));
    });
  }

  cv::Mat hv() const {
    return paint_labelled([&](int64_t pixel) {
      return colour_of_vector(sample_.hv[2 * pixel + 1], sample_.hv[2 * pixel]);
    });
  }

  cv::Mat semantic() const {
    return paint_labelled([&](int64_t pixel) {
      return sample_.semantic[pixel] == 0 ? Colour() : colour_of(sample_.semantic[pixel] + 1);
    });
  }

  cv::Mat weights() const {
    const float most = std::max(std::ranges::max(sample_.weights), 2.0F);
    return paint_labelled(
        [&](int64_t pixel) { return magma((sample_.weights[pixel] - 1) / (most - 1)); });
  }

  cv::Mat classes() const {
    if (sample_.prob_class.empty()) {
      return paint_labelled([&](int64_t pixel) {
        const int32_t own = sample_.class_map[pixel];
        if (own == 0) return sample_.labels[pixel] == 0 ? Colour() : kClassZero;
        return own < 0 ? kUnknown : class_colour(own);
      });
    }
    const size_t channels = sample_.prob_class.size() / sample_.prob.size();
    return paint(spec_.grid, [&](int64_t cell) {
      const float* row = &sample_.prob_class[cell * channels];
      if (row[1] < 0) return row[0] < 0 ? kIgnored : kUnknown;
      const auto hot = static_cast<size_t>(std::find(row, row + channels, 1.0F) - row);
      return hot == 0          ? Colour()
             : hot == channels ? kClassZero
                               : class_colour(static_cast<int>(hot));
    });
  }

  // Each piece's, from where its dist_mask is highest within the slice.
  cv::Mat polygons() const {
    const int rows = slice_.row_axis;
    const int columns = slice_.column_axis;
    cv::Mat out = picture(sample_.image) * 0.6;
    const std::vector<stardist::RayFace> faces = stardist::ray_faces(spec_);
    // In 2D each ray ends in a corner. A section of a polyhedron is sampled.
    const size_t spokes = spec_.dimensions == 2 ? spec_.rays.size() : 72;
    constexpr int kFractionBits = 4;
    for (const Vec3& from : centres()) {
      const int64_t label = sample_.labels[index_of(from, {1, 1, 1})];
      const auto place = [&](double row, double column) {
        return cv::Point(
            cv::Point2d((from[columns] + column + 0.5) * out.cols / shape_[columns] - 0.5,
                        (from[rows] + row + 0.5) * out.rows / shape_[rows] - 0.5) *
            (1 << kFractionBits));
      };
      std::vector<cv::Point> corners;
      for (size_t i = 0; i < spokes; ++i) {
        const double angle =
            2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(spokes);
        Vector direction{};
        direction[rows] = std::sin(angle);
        direction[columns] = std::cos(angle);
        double reach = HUGE_VAL;
        for (const stardist::RayFace& face : faces)
          reach = std::min(reach, face.reach(direction, dist_and_mask(from).data()));
        corners.push_back(place(direction[rows] / reach, direction[columns] / reach));
      }
      cv::polylines(out, corners, true, colour_of(label), 1, cv::LINE_AA, kFractionBits);
      cv::circle(out, place(0, 0), 1 << kFractionBits, colour_of(label), cv::FILLED, cv::LINE_AA,
                 kFractionBits);
    }
    return out;
  }

 private:
  std::span<const float> dist_and_mask(const Vec3& at) const {
    const size_t width = spec_.rays.size() + 1;
    return std::span(sample_.dist_and_mask).subspan(index_of(at, spec_.grid) * width, width);
  }

  std::vector<Vec3> centres() const {
    const Vec3 grid = spec_.grid_shape();
    const Vec3 cells{1, grid[slice_.row_axis], grid[slice_.column_axis]};
    const auto pixel = [&](int row, int column) {
      Vec3 at = slice_.through;
      at[slice_.row_axis] = row * spec_.grid[slice_.row_axis];
      at[slice_.column_axis] = column * spec_.grid[slice_.column_axis];
      return at;
    };
    std::map<int64_t, int32_t> codes{{0, 0}};
    std::vector<int32_t> line(cells[kX]);
    Buffer<Run> runs;
    for (int row = 0; row < cells[kY]; ++row) {
      for (int column = 0; column < cells[kX]; ++column) {
        const Vec3 at = pixel(row, column);
        const int64_t id =
            dist_and_mask(at).back() > 0 ? sample_.labels[index_of(at, {1, 1, 1})] : 0;
        line[column] = codes.try_emplace(id, codes.size()).first->second;
      }
      append_runs(line, 0, row, runs);
    }
    std::vector<Vec3> found;
    ComponentFinder finder;
    for (const Component& piece : finder.connected(runs, cells)) {
      Vec3& best = found.emplace_back(pixel(runs[piece.runs[0]].y, runs[piece.runs[0]].begin));
      for (const uint32_t i : piece.runs) {
        for (int column = runs[i].begin; column < runs[i].end; ++column) {
          const Vec3 at = pixel(runs[i].y, column);
          if (dist_and_mask(at).back() > dist_and_mask(best).back()) best = at;
        }
      }
    }
    return found;
  }

  static cv::Vec3f tint(size_t channel, size_t channels) {
    static const cv::Vec3f kTints[] = {{255, 0, 0},   {0, 255, 0},   {0, 0, 255},  {128, 128, 128},
                                       {0, 128, 128}, {128, 0, 128}, {128, 128, 0}};
    if (channels == 1) return {255, 255, 255};
    if (channels == 2 && channel == 0) return {255, 0, 255};
    return kTints[channel % std::size(kTints)];
  }

  int64_t index_of(const Vec3& at, const Vec3& step) const {
    return flat_index(ceil_div(shape_, step), at[kZ] / step[kZ], at[kY] / step[kY],
                      at[kX] / step[kX]);
  }

  // What the panel's pixel shows of an array that has every `step`-th pixel of the image.
  int64_t shown_at(const Vec3& step, int y, int x) const {
    Vec3 at = slice_.through;
    at[slice_.row_axis] =
        static_cast<int>((y + 0.5) * shape_[slice_.row_axis] / slice_.size.height);
    at[slice_.column_axis] =
        static_cast<int>((x + 0.5) * shape_[slice_.column_axis] / slice_.size.width);
    return index_of(at, step);
  }

  cv::Mat paint(const Vec3& step, const std::function<Colour(int64_t)>& colour_at) const {
    cv::Mat out(slice_.size, CV_8UC3);
    for (int y = 0; y < out.rows; ++y) {
      for (int x = 0; x < out.cols; ++x) out.at<Colour>(y, x) = colour_at(shown_at(step, y, x));
    }
    return out;
  }

  cv::Mat paint_labelled(const std::function<Colour(int64_t)>& colour_at) const {
    return paint({1, 1, 1}, [&](int64_t pixel) {
      return sample_.labels[pixel] < 0 ? kIgnored : colour_at(pixel);
    });
  }

  const ShownSample& sample_;
  const stardist::Spec& spec_;
  const Slice& slice_;
  Vec3 shape_;
  float black_ = 0;
  float white_ = 1;
};

}  // namespace

cv::Vec3b class_colour(int number) { return colour_of(number - 1); }

cv::Mat draw_panel(Panel panel, const ShownSample& sample, const stardist::Spec& spec,
                   const Slice& slice) {
  const Painter painter(sample, spec, slice);
  switch (panel) {
    case Panel::kSource:
      return painter.picture(sample.source);
    case Panel::kImage:
      return painter.picture(sample.image);
    case Panel::kOutlines:
      return painter.outlines();
    case Panel::kProb:
      return painter.probability();
    case Panel::kPolygons:
      return painter.polygons();
    case Panel::kFlows:
      return painter.flows();
    case Panel::kHv:
      return painter.hv();
    case Panel::kSemantic:
      return painter.semantic();
    case Panel::kWeights:
      return painter.weights();
    case Panel::kClasses:
      break;
  }
  return painter.classes();
}

}  // namespace starfeed
