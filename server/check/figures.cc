#include "server/check/figures.h"

#include "server/check/faults/crop.h"
#include "server/preview/encode.h"
#include "server/preview/frame_picture.h"

namespace starfeed {
namespace {

using Values = std::pair<std::string, std::vector<double>>;

// The rarest thousandth at each end goes into the outer bins.
Histogram histogram_of(std::string title, const std::vector<Values>& all, double least_bin) {
  std::vector<double> sorted;
  for (const Values& each : all)
    sorted.insert(sorted.end(), each.second.begin(), each.second.end());
  std::ranges::sort(sorted);
  const size_t rare = sorted.size() / 1000;
  Histogram histogram{std::move(title), sorted[rare], sorted[sorted.size() - 1 - rare], {}};
  constexpr int kMostBins = 48;
  double bin = (histogram.high - histogram.low) / kMostBins;
  // Or some bins would hold one whole number more than their neighbours.
  if (least_bin > 0) bin = std::ceil(bin / least_bin) * least_bin;
  if (!(bin > 0)) bin = 1;
  const int count = static_cast<int>((histogram.high - histogram.low) / bin) + 1;
  histogram.high = histogram.low + count * bin;
  for (const auto& [name, values] : all) {
    if (values.empty()) continue;
    std::vector<double> bins(count);
    for (const double value : values)
      bins[static_cast<size_t>(std::clamp((value - histogram.low) / bin, 0.0, count - 1.0))] += 1;
    histogram.series.emplace_back(name, std::move(bins));
  }
  return histogram;
}

std::vector<Values> sample_pixels(std::span<const SourceImage> images) {
  constexpr size_t kMostImages = 200;
  constexpr int64_t kMostPixels = 400000;
  std::vector<Values> all{{"background", {}}, {"objects", {}}};
  const size_t step = ceil_div(images.size(), kMostImages);
  const auto share = static_cast<int64_t>(kMostPixels / ceil_div(images.size(), step));
  for (size_t i = 0; i < images.size(); i += step) {
    const Crop crop(images[i]);
    const SourceView& view = crop.region.view;
    const int64_t pixels = volume(view.shape);
    for (int64_t at = 0; at < pixels; at += pixels / share | 1) {
      const int32_t label = view.patch_label(
          std::visit([&](const auto* codes) { return uint32_t{codes[at]}; }, view.labels));
      if (label == kIgnoreLabel) continue;
      double sum = 0;
      for (int c = 0; c < view.channels(); ++c) {
        const double stored = std::visit(
            [&](const auto* values) {
              return static_cast<double>(values[at * view.channels() + c]);
            },
            view.pixels);
        sum += (stored - view.normalization[c].offset) / view.normalization[c].range;
      }
      all[label > 0 ? 1 : 0].second.push_back(sum / view.channels());
    }
  }
  return all;
}

}  // namespace

void render_thumbnails(std::span<const LoadedPair> pairs, ThreadPool& pool, Report& report) {
  constexpr size_t kMostBytes = 4'500'000;  // Base64 adds a third.
  constexpr size_t kAtOnce = 16;
  const auto side_for = [](size_t count) { return count <= 120 ? 288 : count <= 400 ? 160 : 96; };
  const std::vector<size_t> order = report.pairs_in_order();
  const size_t doubtful =
      std::ranges::count_if(order, [&](size_t pair) { return report.is_doubtful(pair); });
  report.thumbnails.resize(pairs.size());
  size_t bytes = 0;
  for (size_t first = 0; first < order.size() && bytes < kMostBytes; first += kAtOnce) {
    const auto some = std::span(order).subspan(first, std::min(kAtOnce, order.size() - first));
    pool.parallel_for(std::ssize(some), 1, [&](int64_t i, int64_t /*end*/) {
      const std::span<const SourceImage> frames = pairs[some[i]].frames;
      if (frames.empty()) return;
      const SourceImage& frame = *std::ranges::max_element(
          frames, {}, [](const SourceImage& each) { return each.mask.object_count(); });
      const int side = side_for(report.is_doubtful(some[i]) ? doubtful : pairs.size());
      report.thumbnails[some[i]] =
          encode_jpeg(render_frame(frame, kZ, busiest_pixel(frame)[kZ], side));
    });
    for (const size_t pair : some) bytes += report.thumbnails[pair].size();
  }
}

void add_histograms(const Dataset& data, const DataStatistics& statistics, Report& report) {
  std::vector<double> widths;
  widths.reserve(statistics.extents.size());
  for (const Vec3& extents : statistics.extents)
    widths.push_back((extents[kY] + extents[kX]) / 2.0);
  if (!widths.empty())
    report.histograms.push_back(histogram_of("Object size, in pixels", {{"objects", widths}}, 1));
  const std::vector<Values> pixels = sample_pixels(data.train);
  if (!pixels[0].second.empty() || !pixels[1].second.empty())
    report.histograms.push_back(histogram_of("Intensity, as the network sees it", pixels, 0));
}

}  // namespace starfeed
