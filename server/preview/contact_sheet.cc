#include "server/preview/contact_sheet.h"

#include <fmt/format.h>

#include <map>
#include "kernels/cpu/opencv.h"
#include "server/common/text.h"
#include "server/pipeline/batch_layout.h"
#include "server/preview/encode.h"
#include "server/preview/frame_picture.h"
#include "server/preview/panel_rows.h"

namespace starfeed {
namespace {

constexpr int kGap = 6;
constexpr int kLine = 20;
constexpr int kMargin = 72;  // For the rows' names.
constexpr int kFont = cv::FONT_HERSHEY_SIMPLEX;
constexpr double kFontScale = 0.42;
const cv::Scalar kPaper(24, 24, 28);
const cv::Scalar kInk(225, 225, 225);

// Returns its width. The font has only ASCII, and shows "?" for the rest.
int write_text(cv::Mat& sheet, std::string text, cv::Point corner, int room,
               const cv::Scalar& colour = kInk) {
  const auto width = [&] { return cv::getTextSize(text, kFont, kFontScale, 1, nullptr).width; };
  while (width() > room && text.size() > 3) text.replace(text.size() - 3, 3, "..");
  cv::putText(sheet, text, corner + cv::Point(0, kLine - kGap), kFont, kFontScale, colour, 1,
              cv::LINE_AA);
  return width();
}

// A pixel of the grid in the middle of a large object, with a leaning to the middle of the patch.
Vec3 point_of_interest(const ShownSample& sample, const Vec3& grid) {
  const Box shown = Box::at(sample.crop, cropped(sample.patch, sample.crop));
  std::map<int64_t, std::pair<double, Vector>> objects;  // Their pixels, and the sums of those.
  double most = 1;
  for_each_pixel(shown, [&](const Vec3& at) {
    auto& [pixels, sums] = objects[sample.label_at(at)];
    for (int axis = 0; axis < 3; ++axis) sums[axis] += at[axis];
    if (++pixels > most && sample.label_at(at) > 0) most = pixels;
  });
  Vec3 best{};
  double highest = -HUGE_VAL;
  for_each_pixel(shown, [&](const Vec3& at) {
    const auto& [pixels, sums] = objects[sample.label_at(at)];
    double score = sample.label_at(at) > 0 ? pixels / most : -100;
    for (int axis = 0; axis < 3; ++axis) {
      if (at[axis] % grid[axis] != 0) return;
      const double off_centre = std::abs(at[axis] - sums[axis] / pixels) / sample.patch[axis];
      score -= 4 * off_centre + std::abs((at[axis] + 0.5) / sample.patch[axis] - 0.5);
    }
    if (score > highest) std::tie(highest, best) = std::pair(score, at);
  });
  return best;
}

struct SizedSlice {
  Slice slice;
  cv::Size size;
};

// At the voxels' true proportions.
std::vector<SizedSlice> slices_of(const Vec3& shape, const Recipe& recipe, int side) {
  Vector extent{};
  for (int axis = 3 - recipe.dimensions; axis < 3; ++axis)
    extent[axis] = shape[axis] * recipe.anisotropy[axis];
  const double zoom = side / *std::max_element(extent.begin(), extent.end());
  const auto slice = [&](int rows, int columns) {
    const auto pixels = [&](int axis) {
      return std::max(static_cast<int>(std::lround(extent[axis] * zoom)), 1);
    };
    return SizedSlice{{rows, columns}, {pixels(columns), pixels(rows)}};
  };
  if (recipe.dimensions == 2) return {slice(kY, kX)};
  return {slice(kY, kX), slice(kZ, kX), slice(kZ, kY)};
}

}  // namespace

void write_contact_sheet(Pipeline& pipeline, ThreadPool& pool, const SheetOptions& options,
                         const std::filesystem::path& file) {
  cpu::prepare_opencv();
  const Recipe& recipe = pipeline.recipe();
  const std::vector<PanelRow> rows = choose_rows(options.panels, pipeline);
  const Vec3 crop = BatchLayout(recipe, pipeline.targets(), pipeline.channels(), true).crop;
  std::vector<SizedSlice> slices = slices_of(cropped(recipe.patch, crop), recipe, options.side);
  cv::Size block(0, 0);  // Of one sample's slices in one row.
  for (const SizedSlice& slice : slices) {
    block = {block.width + slice.size.width + kGap,
             std::max(block.height, slice.size.height + kGap)};
  }
  const bool has_key = std::ranges::count(rows, Panel::kClasses, &PanelRow::name) > 0;
  const int top = kLine * recipe.dimensions;
  const int bottom = top + block.height * static_cast<int>(rows.size());
  cv::Mat sheet(bottom + (has_key ? kLine : 0), kMargin + block.width * options.samples, CV_8UC3,
                kPaper);

  write_text(sheet, options.title, {kGap, 0}, sheet.cols - kGap);
  for (int row = 0; row < std::ssize(rows); ++row) {
    write_text(sheet, rows[row].name, {kGap, top + row * block.height + (block.height - kLine) / 2},
               kMargin);
  }
  for (int number = 1, left = kMargin; has_key && number <= recipe.class_count && left < sheet.cols;
       ++number) {
    const std::vector<std::string>& names = recipe.facts.class_names;
    const std::string name =
        number <= std::ssize(names) ? names[number - 1] : fmt::format("class {}", number);
    left += 2 * kGap +
            write_text(sheet, name, {left, bottom - kGap / 2}, sheet.cols, class_colour(number));
  }
  for (int i = 0; i < options.samples; ++i) {
    const ShownSample sample = show_sample(pipeline, pool, options.first_sample + i);
    const Vec3 through = point_of_interest(sample, coarsest_grid(pipeline.targets()));
    int left = kMargin + i * block.width;
    write_text(sheet, fmt::format("{}: {}", options.first_sample + i, printable(sample.name)),
               {left, kLine}, block.width - kGap);
    for (auto& [slice, size] : slices) {
      slice.through = through;
      if (const int across = 3 - slice.row_axis - slice.column_axis; recipe.dimensions == 3) {
        write_text(sheet,
                   fmt::format("{}{} at {} = {}", kAxisNames[slice.row_axis],
                               kAxisNames[slice.column_axis], kAxisNames[across], through[across]),
                   {left, 2 * kLine}, size.width);
      }
      const Painter painter(sample, slice, size);
      for (int row = 0; row < std::ssize(rows); ++row)
        rows[row].render(painter).copyTo(sheet({cv::Point(left, top + row * block.height), size}));
      left += size.width + kGap;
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
      const cv::Mat picture = render_frame(frame, across, through[across], side);
      largest = {std::max(largest.width, picture.cols), std::max(largest.height, picture.rows)};
      pictures.emplace_back(
          fmt::format("frame {}, {}", frame.frame, count_of(frame.mask.object_count(), "object")) +
              (is_volume ? fmt::format(", at {} = {}", kAxisNames[across], through[across]) : ""),
          picture);
    }
  }
  const auto count = static_cast<int>(pictures.size());
  const int columns = std::min(count, 3);
  const cv::Size tile = largest + cv::Size(kGap, kLine + kGap);
  cv::Mat sheet(kLine + tile.height * ceil_div(count, columns), kGap + tile.width * columns,
                CV_8UC3, kPaper);
  write_text(sheet, title, {kGap, 0}, sheet.cols - kGap);
  for (int i = 0; i < count; ++i) {
    const auto& [caption, picture] = pictures[i];
    const cv::Point corner(kGap + i % columns * tile.width, kLine + i / columns * tile.height);
    write_text(sheet, caption, corner, tile.width);
    picture.copyTo(sheet({corner + cv::Point(0, kLine), picture.size()}));
  }
  write_png(sheet, file);
}

}  // namespace starfeed
