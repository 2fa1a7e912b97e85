// Finds an excerpt among the axes of a file.
#pragma once

#include "server/formats/raw_array.h"
#include "server/image/axis_layout.h"
#include "server/loading/excerpt.h"

namespace starfeed {

class WindowMap {
 public:
  // `whole` is how all of the file is read.
  WindowMap(const RawArray& header, AxisLayout whole, int dimensions);

  int times() const { return size_of(axes_[0]); }
  Vec3 shape() const { return {size_of(axes_[1]), size_of(axes_[2]), size_of(axes_[3])}; }
  int channels() const { return whole_.channels; }
  // Nothing if the file can only be read whole.
  std::optional<Vec3> tile_shape() const;

  Window window_of(const Excerpt& excerpt) const;
  // Of the values of that window.
  AxisLayout layout_of(const Excerpt& excerpt) const;
  // One for each time point that the window has.
  std::vector<Excerpt> excerpts_in(const Window& window) const;

  // Under a 2D patch, an excerpt has a frame for each Z.
  int64_t frame_number(const Excerpt& excerpt, int frame) const;
  // For a box within one frame.
  Excerpt excerpt_of(int64_t frame_number, Box box) const;

 private:
  using FileAxis = std::optional<size_t>;  // Nothing stands for one of length 1.

  FileAxis axis_with(int64_t stride) const;
  int size_of(FileAxis axis) const { return axis ? static_cast<int>(sizes_[*axis]) : 1; }

  Index sizes_;
  Index tile_;
  AxisLayout whole_;
  bool is_flat_;
  std::array<FileAxis, 4> axes_;  // Time, Z, Y and X.
};

}  // namespace starfeed
