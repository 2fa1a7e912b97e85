#include "kernels/targets/cellpose/diffusion.h"

#include <cmath>

#include "kernels/base/cancellation.h"

#define HWY_TARGET_INCLUDE "kernels/targets/cellpose/diffusion.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// The sums are in an order that a mirror leaves alone, so a symmetric object's slope is exactly 0
// along its axis.
HWY_BEFORE_NAMESPACE();
namespace starfeed::cellpose::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

int count_lanes() { return static_cast<int>(hn::Lanes(hn::ScalableTag<double>())); }

void spread_in_plane(std::span<const Diffusion::Strip> strips, int64_t row, int64_t /*plane*/,
                     const double* HWY_RESTRICT weights, const double* HWY_RESTRICT from,
                     double* HWY_RESTRICT to) {
  const hn::ScalableTag<double> d;
  const auto along_row = [&](int64_t at) HWY_ATTR {
    return hn::Add(hn::Add(hn::LoadU(d, from + at - 1), hn::LoadU(d, from + at + 1)),
                   hn::Load(d, from + at));
  };
  for (const Diffusion::Strip& strip : strips) {
    auto above = along_row(strip.start - row);
    auto middle = along_row(strip.start);
    for (int64_t at = strip.start, end = at + strip.rows * row; at < end; at += row) {
      const auto below = along_row(at + row);
      hn::Store(hn::Mul(hn::Add(hn::Add(above, below), middle), hn::Load(d, weights + at)), d,
                to + at);
      above = middle;
      middle = below;
    }
  }
}

void spread_in_volume(std::span<const Diffusion::Strip> strips, int64_t row, int64_t plane,
                      const double* HWY_RESTRICT weights, const double* HWY_RESTRICT from,
                      double* HWY_RESTRICT to) {
  const hn::ScalableTag<double> d;
  for (const Diffusion::Strip& strip : strips) {
    auto above = hn::Load(d, from + strip.start - row);
    auto middle = hn::Load(d, from + strip.start);
    for (int64_t at = strip.start, end = at + strip.rows * row; at < end; at += row) {
      const auto below = hn::Load(d, from + at + row);
      const auto along_x = hn::Add(hn::LoadU(d, from + at - 1), hn::LoadU(d, from + at + 1));
      const auto along_z = hn::Add(hn::Load(d, from + at - plane), hn::Load(d, from + at + plane));
      const auto sum = hn::Add(hn::Add(along_x, hn::Add(above, below)), hn::Add(along_z, middle));
      hn::Store(hn::Mul(sum, hn::Load(d, weights + at)), d, to + at);
      above = middle;
      middle = below;
    }
  }
}

}  // namespace starfeed::cellpose::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace starfeed::cellpose {

HWY_EXPORT(count_lanes);
HWY_EXPORT(spread_in_plane);
HWY_EXPORT(spread_in_volume);

void Diffusion::run(std::span<const Run> runs, const Component& piece, const Vec3& centre,
                    int dimensions, int steps) {
  constexpr int kStepsBetweenChecks = 64;
  const int lanes = HWY_DYNAMIC_DISPATCH(count_lanes)();
  const Vec3 shape = piece.box.shape();
  const int outer_planes = dimensions == 3 ? 1 : 0;
  corner_ = piece.box.lo;
  row_ = round_up(shape[kX] + 1, lanes);  // The zeros after a row are those before the next.
  plane_ = (shape[kY] + 1) * row_;
  start_ = lanes + outer_planes * plane_ + row_;
  const int64_t size = start_ + (shape[kZ] + outer_planes) * plane_ + lanes;
  for (Buffer<double>* each : {&weights_, &heat_, &earlier_}) each->assign(size, 0);
  for (const uint32_t i : piece.runs) {
    const Run& run = runs[i];
    std::fill_n(&weights_[index_of({run.z, run.y, run.begin})], run.end - run.begin,
                dimensions == 2 ? 1.0 / 9 : 1.0 / 7);
  }
  find_strips(shape, lanes);

  const auto spread = dimensions == 2 ? HWY_DYNAMIC_DISPATCH(spread_in_plane)
                                      : HWY_DYNAMIC_DISPATCH(spread_in_volume);
  const int64_t source = index_of(centre);
  for (int step = 1; step <= steps; ++step) {
    const double before = heat_[source];
    heat_[source] += 1;
    spread(strips_, row_, plane_, weights_.data(), heat_.data(), earlier_.data());
    heat_[source] = before;
    heat_.swap(earlier_);
    if (step % kStepsBetweenChecks != 0) continue;
    throw_if_cancelled();
    if (has_settled()) break;
  }
}

void Diffusion::find_strips(const Vec3& shape, int lanes) {
  strips_.clear();
  for (int z = 0; z < shape[kZ]; ++z) {
    for (int x = 0; x < shape[kX]; x += lanes) {
      bool is_open = false;
      for (int y = 0; y < shape[kY]; ++y) {
        const int64_t at = start_ + z * plane_ + y * row_ + x;
        const bool is_used = std::any_of(&weights_[at], &weights_[at + lanes],
                                         [](double weight) { return weight > 0; });
        if (is_used && !is_open) strips_.push_back({at, 0});
        if (is_used) ++strips_.back().rows;
        is_open = is_used;
      }
    }
  }
}

// The patch's largest object sets the steps, and the small ones are done long before.
bool Diffusion::has_settled() const {
  return std::equal(heat_.begin(), heat_.end(), earlier_.begin(),
                    [](double now, double before) { return std::abs(now - before) <= 1e-9 * now; });
}

}  // namespace starfeed::cellpose
#endif
