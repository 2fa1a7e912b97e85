#include "server/preview/contact_sheet.h"

#include <fmt/format.h>

#include "kernels/cpu/opencv.h"
#include "server/common/text.h"
#include "server/preview/encode.h"
#include "server/preview/frame_picture.h"
#include "server/preview/panels.h"

namespace starfeed {
namespace {

constexpr int kGap = 6;
constexpr int kLine = 20;
constexpr int kMargin = 72;  // For the rows' names.
constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr double kFontScale = 0.42;
const cv::Scalar kPaper(24, 24, 28);
const cv::Scalar kInk(225, 225, 225);

// Returns its width. The font has only ASCII, and draws "?" for the rest.
int write_text(cv::Mat& sheet, std::string text, cv::Point corner, int room,
               const cv::Scalar& colour = kInk) {
  const auto width = [&] { return cv::getTextSize(text, kFont, kFontScale, 1, nullptr).width; };
  while (width() > room && text.size() > 3) text.replace(text.size() - 3, 3, "..");
  cv::putText(sheet, text, corner + cv::Point(0, kLine - kGap), kFont, kFontScale, colour, 1,
              cv::LINE_AA);
  return width();
}

// The grid's pixel that is deepest within an object, with a leaning to the middle of the patch.
Vec3 point_of_interest(const ShownSample& sample, const stardist::Spec& spec) {
  const Vec3 shape = spec.grid_shape();
  Vec3 best{};
  double highest = -HUGE_VAL;
  for (int64_t cell = 0; cell < volume(shape); ++cell) {
    Vec3 at{};
    double score =
        sample.prob.empty() ? static_cast<float>(sample.labels[cell] > 0) : sample.prob[cell];
    for (int64_t axis = kX, rest = cell; axis >= 0; rest /= shape[axis--]) {
      at[axis] = static_cast<int>(rest % shape[axis]) * spec.grid[axis];
      score -= std::abs((at[axis] + 0.5) / spec.inner()[axis] - 0.5) / 2;
    }
    if (score > highest) std::tie(highest, best) = std::pair(score, at);
  }
  return best;
}

// At the voxels' true proportions.
std::vector<Slice> slices_of(const stardist::Spec& spec, int side) {
  Vector extent{};
  for (int axis = 3 - spec.dimensions; axis < 3; ++axis)
    extent[axis] = spec.inner()[axis] * spec.anisotropy[axis];
  const double zoom = side / *std::max_element(extent.begin(), extent.end());
  const auto slice = [&](int rows, int columns) {
    const auto pixels = [&](int axis) {
      return std::max(static_cast<int>(std::lround(extent[axis] * zoom)), 1);
    };
    return Slice{rows, columns, {}, {pixels(columns), pixels(rows)}};
  };
  if (spec.dimensions == 2) return {slice(kY, kX)};
  return {slice(kY, kX), slice(kZ, kX), slice(kZ, kY)};
}

}  // namespace

void write_contact_sheet(Pipeline& pipeline, ThreadPool& pool, const SheetOptions& options,
                         const std::filesystem::path& file) {
  cpu::prepare_opencv();
  const stardist::Spec spec = shown_spec(pipeline.recipe());
  std::vector<Slice> slices = slices_of(spec, options.side);
  cv::Size block(0, 0);  // Of one sample's slices in one row.
  for (const Slice& slice : slices) {
    block = {block.width + slice.size.width + kGap,
             std::max(block.height, slice.size.height + kGap)};
  }
  const bool has_key =
      std::count(options.panels.begin(), options.panels.end(), Panel::kClasses) > 0;
  const int top = kLine * spec.dimensions;
  const int bottom = top + block.height * static_cast<int>(options.panels.size());
  cv::Mat sheet(bottom + (has_key ? kLine : 0), kMargin + block.width * options.samples, CV_8UC3,
                kPaper);

  write_text(sheet, options.title, {kGap, 0}, sheet.cols - kGap);
  for (int row = 0; row < std::ssize(options.panels); ++row) {
    write_text(sheet, std::string(kPanels[static_cast<int>(options.panels[row])].name),
               {kGap, top + row * block.height + (block.height - kLine) / 2}, kMargin);
  }
  for (int number = 1, left = kMargin;
       has_key && number <= pipeline.recipe().class_count && left < sheet.cols; ++number) {
    const std::vector<std::string>& names = pipeline.recipe().facts.class_names;
    const std::string name =
        number <= std::ssize(names) ? names[number - 1] : fmt::format("class {}", number);
    left += 2 * kGap +
            write_text(sheet, name, {left, bottom - kGap / 2}, sheet.cols, class_colour(number));
  }
  for (int i = 0; i < options.samples; ++i) {
    const ShownSample sample(pipeline, pool, options.first_sample + i);
    const Vec3 through = point_of_interest(sample, spec);
    int left = kMargin + i * block.width;
    write_text(sheet, fmt::format("{}: {}", options.first_sample + i, printable(sample.name)),
               {left, kLine}, block.width - kGap);
    for (Slice& slice : slices) {
      slice.through = through;
      if (const int across = 3 - slice.row_axis - slice.column_axis; spec.dimensions == 3) {
        write_text(sheet,
                   fmt::format("{}{} at {} = {}", kAxisNames[slice.row_axis],
                               kAxisNames[slice.column_axis], kAxisNames[across], through[across]),
                   {left, 2 * kLine}, slice.size.width);
      }
      for (int row = 0; row < std::ssize(options.panels); ++row) {
        draw_panel(options.panels[row], sample, spec, slice)
            .copyTo(sheet({cv::Point(left, top + row * block.height), slice.size}));
      }
      left += slice.size.width + kGap;
    }
  }
  write_png(sheet, file);
}

void write_frames(std::span<const SourceImage> frames, const std::string& title, int side,
                  const std::filesystem::path& file) {
  cpu::prepare_opencv();
  std::vector<std::pair<std::string, cv::Mat>> pictures;
  cv::Size largest;
  for (const SourceImage& frame : frames) {
    const Vec3 through = busiest_pixel(frame);
    const bool is_volume = frame.mask.shape[kZ] > 1;
    for (int across = kZ; across <= (is_volume ? kX : kZ); ++across) {
      const cv::Mat picture = draw_frame(frame, across, through[across], side);
      largest = {std::max(largest.width, picture.cols), std::max(largest.height, picture.rows)};
      pictures.emplace_back(
          fmt::format("frame {}, {}", frame.frame, count_of(frame.mask.object_count(), "object")) +
              (is_volume ? fmt::format(", at {} = {}", kAxisNames[across], through[across]) : ""),
          picture);
    }
  }
  const auto count = static_cast<int>(pictures.size());
  const int columns = std::min(count, 3);
  const cv::Size cell = largest + cv::Size(kGap, kLine + kGap);
  cv::Mat sheet(kLine + cell.height * ceil_div(count, columns), kGap + cell.width * columns,
                CV_8UC3, kPaper);
  write_text(sheet, title, {kGap, 0}, sheet.cols - kGap);
  for (int i = 0; i < count; ++i) {
    const auto& [caption, picture] = pictures[i];
    const cv::Point corner(kGap + i % columns * cell.width, kLine + i / columns * cell.height);
    write_text(sheet, caption, corner, cell.width);
    picture.copyTo(sheet({corner + cv::Point(0, kLine), picture.size()}));
  }
  write_png(sheet, file);
}

}  // namespace starfeed
