#include "server/loading/window_map.h"

#include <utility>

namespace starfeed {

WindowMap::WindowMap(const RawArray& header, AxisLayout whole, int dimensions)
    : sizes_(shape_of(header)),
      tile_(header.tile),
      whole_(std::move(whole)),
      is_flat_(dimensions == 2) {
  for (int axis = 0; axis < 3; ++axis) {
    if (whole_.shape[axis] > 1) axes_[axis + 1] = axis_with(whole_.strides[axis]);
  }
  size_t next = is_flat_ ? 1 : 0;
  for (auto series = whole_.frames.rbegin(); series != whole_.frames.rend(); ++series)
    axes_.at(next--) = axis_with(series->stride);
}

WindowMap::FileAxis WindowMap::axis_with(int64_t stride) const {
  const Index strides = strides_of(sizes_);
  for (size_t i = 0; i < sizes_.size(); ++i) {
    if (sizes_[i] > 1 && strides[i] == stride) return i;
  }
  return std::nullopt;
}

std::optional<Vec3> WindowMap::tile_shape() const {
  if (tile_.empty()) return std::nullopt;
  Vec3 tile{1, 1, 1};
  for (int axis = 0; axis < 3; ++axis) {
    if (const FileAxis stored = axes_[axis + 1])
      tile[axis] = static_cast<int>(std::clamp<int64_t>(tile_[*stored], 1, sizes_[*stored]));
  }
  return tile;
}

Window WindowMap::window_of(const Excerpt& excerpt) const {
  Window window;
  if (const FileAxis time = axes_[0]) window.push_back({*time, excerpt.time, 1});
  for (int axis = 0; axis < 3; ++axis) {
    if (const FileAxis stored = axes_[axis + 1])
      window.push_back({*stored, excerpt.box.lo[axis], excerpt.box.shape()[axis]});
  }
  return window;
}

AxisLayout WindowMap::layout_of(const Excerpt& excerpt) const {
  Index sizes = sizes_;
  for (const AxisRange& range : window_of(excerpt)) sizes[range.axis] = range.size;
  const Index strides = strides_of(sizes);
  const auto stride_of = [&](FileAxis axis) { return axis ? strides[*axis] : 0; };
  AxisLayout layout = whole_;
  layout.shape = excerpt.box.shape();
  layout.strides = {stride_of(axes_[1]), stride_of(axes_[2]), stride_of(axes_[3]),
                    stride_of(axis_with(whole_.strides[3]))};
  layout.frames.clear();
  if (is_flat_) layout.frames = {{std::exchange(layout.shape[kZ], 1), layout.strides[kZ]}};
  return layout;
}

std::vector<Excerpt> WindowMap::excerpts_in(const Window& window) const {
  std::array<AxisRange, 4> ranges{};
  for (size_t i = 0; i < ranges.size(); ++i) {
    const auto found =
        std::ranges::find_if(window, [&](const AxisRange& each) { return each.axis == axes_[i]; });
    ranges[i] = found != window.end() ? *found : AxisRange{0, 0, size_of(axes_[i])};
  }
  const auto [t, z, y, x] = ranges;
  std::vector<Excerpt> excerpts;
  for (int time = t.begin; time < t.begin + t.size; ++time)
    excerpts.push_back({time, Box::at({z.begin, y.begin, x.begin}, {z.size, y.size, x.size})});
  return excerpts;
}

int64_t WindowMap::frame_number(const Excerpt& excerpt, int frame) const {
  return is_flat_ ? int64_t{excerpt.time} * shape()[kZ] + excerpt.box.lo[kZ] + frame : excerpt.time;
}

Excerpt WindowMap::excerpt_of(int64_t frame_number, Box box) const {
  if (!is_flat_) return {static_cast<int>(frame_number), box};
  box.lo[kZ] = static_cast<int>(frame_number % shape()[kZ]);
  box.hi[kZ] = box.lo[kZ] + 1;
  return {static_cast<int>(frame_number / shape()[kZ]), box};
}

}  // namespace starfeed
