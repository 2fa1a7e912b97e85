#include "server/audit/duplicates.h"

#include <bit>
#include <cmath>

#include "kernels/cpu/opencv.h"
#include "server/audit/cells.h"

namespace starfeed {
namespace {

constexpr int kFar = 256;

}  // namespace

Signature::Signature(const Crop& crop) : shape_(crop.shape) {
  constexpr int kSide = 32;
  const Cells cells(shape_, {1, std::min(shape_[kY], kSide), std::min(shape_[kX], kSide)});
  const size_t channels = crop.region.view.channels();
  const int64_t count = volume(crop.region.view.shape) * static_cast<int64_t>(channels);
  is_blank_ = std::visit(
      [&](const auto* stored) { return std::equal(stored + channels, stored + count, stored); },
      crop.region.view.pixels);
  if (is_blank_) return;
  // Images of one microscope share their shading.
  const CellValues details = cells.high_passed(cells.image(crop).grey, 3);
  const double largest = cv::norm(details, cv::NORM_INF);
  if (!(largest > 0 && std::isfinite(largest))) return;
  cv::Mat(details).convertTo(details_, CV_8S, 127 / largest);
  for (size_t bit = 0; bit < kFar; ++bit)
    signs_[bit % 4] |= uint64_t{details_[bit * details_.size() / kFar] > 2} << bit / 4;
}

int Signature::distance_to(const Signature& other) const {
  int distance = 0;
  for (size_t i = 0; i < signs_.size(); ++i) {
    const int own = std::popcount(signs_[i] ^ other.signs_[i]);
    if (own > 12) return kFar;
    distance += own;
  }
  return shape_ == other.shape_ ? distance : kFar;
}

bool Signature::is_same_as(const Signature& other) const {
  if (details_.empty() || details_.size() != other.details_.size()) return false;
  return cv::Mat(details_).dot(cv::Mat(other.details_)) >
         0.995 * cv::norm(details_) * cv::norm(other.details_);
}

std::vector<std::optional<size_t>> find_duplicates(std::span<const Signature> all,
                                                   ThreadPool& pool) {
  constexpr int64_t kFarthestBack = 20000;  // The work would grow as the square.
  constexpr int kMostCompared = 16;
  std::vector<std::optional<size_t>> originals(all.size());
  pool.parallel_for(std::ssize(all), 64, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      std::vector<std::pair<int, size_t>> near;
      for (int64_t k = std::max<int64_t>(i - kFarthestBack, 0); k < i; ++k) {
        if (const int distance = all[i].distance_to(all[k]); distance < kFar)
          near.emplace_back(distance, k);
      }
      const auto last = near.begin() + std::min<int64_t>(std::ssize(near), kMostCompared);
      std::partial_sort(near.begin(), last, near.end());
      const auto same = std::find_if(near.begin(), last, [&](const auto& each) {
        return all[i].is_same_as(all[each.second]);
      });
      if (same != last) originals[i] = same->second;
    }
  });
  return originals;
}

}  // namespace starfeed
