#include "server/pipeline/warped_window.h"

#include <cmath>
#include <utility>

namespace starfeed {
namespace {

constexpr int kTries = 8;
// A position must be this near to a pixel's centre for the floats of any back end to round to it.
constexpr double kSurelyNearest = 0.5 - 1.0 / 256;

Vector as_vector(const Vec3& pixel) { return {1.0 * pixel[kZ], 1.0 * pixel[kY], 1.0 * pixel[kX]}; }

// Between the pixels of a warped patch and positions in the source. It follows the geometry's
// changes of origin and shift.
class PatchMap {
 public:
  PatchMap(const Geometry& geometry, const Vec3& patch)
      : geometry_(geometry), patch_(patch), inverse_(inverse(geometry.warp->matrix)) {}

  Vector position_of(const Vec3& pixel) const {
    Vector offset{};
    for (int axis = 0; axis < 3; ++axis) offset[axis] = pixel[axis] - (patch_[axis] - 1) / 2.0;
    Vector position = geometry_.warp->matrix * offset;
    for (int axis = 0; axis < 3; ++axis) {
      position[axis] += geometry_.centre(patch_, axis);
      for (const SmoothField& field : geometry_.warp->displacements)
        position[axis] += field.at(pixel, axis);
    }
    return position;
  }

  // In the patch's pixels, but for displacements.
  Vector way_between(const Vector& from, const Vector& to) const {
    return inverse_ * Vector{to[kZ] - from[kZ], to[kY] - from[kY], to[kX] - from[kX]};
  }

  // Where the position is, in or beyond the patch. With displacements it is an estimate.
  Vector place_of(const Vector& position) const {
    Vector place{};
    Vec3 pixel{patch_[kZ] / 2, patch_[kY] / 2, patch_[kX] / 2};
    for (int left = geometry_.warp->displacements.empty() ? 1 : 8; left > 0; --left) {
      place = way_between(position_of(pixel), position);
      for (int axis = 0; axis < 3; ++axis) place[axis] += pixel[axis];
      if (std::exchange(pixel, nearest_pixel(place)) == nearest_pixel(place)) break;
    }
    return place;
  }

  Vec3 nearest_pixel(const Vector& place) const {
    Vec3 pixel{};
    for (int axis = 0; axis < 3; ++axis) {
      if (place[axis] > 0)
        pixel[axis] = static_cast<int>(std::min(place[axis] + 0.5, patch_[axis] - 1.0));
    }
    return pixel;
  }

 private:
  const Geometry& geometry_;
  const Vec3 patch_;
  const Matrix inverse_;
};

// The first pixel of the box that is accepted, in an order that spreads over all of it.
template <class Accept>
std::optional<Vec3> find_pixel(const Box& box, int64_t start, const Accept& accept) {
  constexpr int64_t kPrime = 1'000'003;  // Above any block's volume.
  const Vec3 shape = box.shape();
  for (int64_t i = 0; i < volume(shape); ++i) {
    int64_t index = (start + i * kPrime) % volume(shape);
    Vec3 pixel = box.lo;
    for (int axis = kX; axis >= 0; index /= shape[axis--])
      pixel[axis] += static_cast<int>(index % shape[axis]);
    if (accept(pixel)) return pixel;
  }
  return std::nullopt;
}

class WarpedWindow {
 public:
  WarpedWindow(const SourceImage& image, const Vec3& patch, const Subject& subject,
               Geometry& geometry)
      : image_(image),
        patch_(patch),
        subject_(subject),
        geometry_(geometry),
        map_(geometry, patch) {}

  // It may overlook a sliver, but it never sees what is not there.
  bool shows_subject() const {
    if (subject_.kind == Subject::Kind::kObject && !has_object_within_margins()) return false;
    const Box footprint = geometry_.footprint(patch_, image_.mask.shape);
    // Each look may read from the cache, so the likely blocks come first.
    return any_block(footprint, [&](const Box& box) { return is_near(box, 0) && shows(box); }) ||
           any_block(footprint, [&](const Box& box) {
             return !is_near(box, 0) && is_near(box, 1) && shows(box);
           });
  }

  // Of those that the window holds.
  std::optional<Vec3> draw_subject_pixel(Random& random) const {
    if (subject_.kind == Subject::Kind::kObject) return image_.places[subject_.code].pixel;
    std::vector<Box> blocks;
    any_block(Box::at(geometry_.origin, geometry_.window_shape(patch_)), [&](const Box& box) {
      blocks.push_back(box);
      return false;
    });
    for (; !blocks.empty(); blocks.pop_back()) {
      std::swap(blocks[random.below(blocks.size())], blocks.back());
      const Box& box = blocks.back();
      const Region part = image_.labels_in(box);
      const auto start = static_cast<int64_t>(random.below(volume(box.shape())));
      const auto found =
          find_pixel(box, start, [&](const Vec3& at) { return is_subject(part.label_at(at)); });
      if (found) return found;
    }
    return std::nullopt;
  }

  // Where in the patch the object's pixel may lie for all of the object to be within the margins.
  // The least is above the greatest along an axis where the object is too long.
  std::array<Vector, 2> room_for(const Vec3& source_pixel) const {
    std::array<Vector, 2> room{};
    if (subject_.kind == Subject::Kind::kObject) {
      room = extent_of_object(
          [&](const Vector& corner) { return map_.way_between(as_vector(source_pixel), corner); });
    }
    for (int axis = 0; axis < 3; ++axis) {
      room[0][axis] = subject_.margin[axis] - room[0][axis];
      room[1][axis] = patch_[axis] - 1 - subject_.margin[axis] - room[1][axis];
    }
    return room;
  }

  // So that the patch shows that pixel: by the shortest way, or else at a random place.
  void move_onto(const Vec3& source_pixel, bool by_shortest_way, Random& random) {
    const auto [least, greatest] = room_for(source_pixel);
    Vector place = map_.place_of(as_vector(source_pixel));
    for (int axis = 0; axis < 3; ++axis) {
      const auto [low, high] = std::minmax(least[axis], greatest[axis]);
      const int margin = subject_.margin[axis];
      const double slack = std::min(1.0, (high - low) / 2);  // For rounding.
      place[axis] = by_shortest_way ? std::min(std::max(place[axis], low + slack), high - slack)
                                    : random.uniform(low, high);
      place[axis] =
          std::clamp<double>(place[axis], margin, std::max(margin, patch_[axis] - 1 - margin));
    }
    const Vector shown = map_.position_of(map_.nearest_pixel(place));
    for (int axis = 0; axis < 3; ++axis) {
      const double way = source_pixel[axis] - shown[axis];
      if (!(std::abs(way) < kFarthestPosition)) continue;
      const double fraction = way - std::round(way);
      geometry_.origin[axis] += static_cast<int>(std::round(way));
      constexpr double kMost = kSurelyNearest - 1e-6;
      geometry_.warp->shift[axis] += fraction - std::clamp(fraction, -kMost, kMost);
    }
  }

 private:
  bool is_subject(int32_t label) const {
    if (subject_.kind == Subject::Kind::kObject) return label == subject_.code;
    return subject_.kind == Subject::Kind::kForeground ? label > 0 : label != kIgnoreLabel;
  }

  // Offers small boxes within `box` that may hold a part of the subject, until one is accepted.
  template <class Accept>
  bool any_block(const Box& box, const Accept& accept) const {
    const Box inside = box.intersect({{}, image_.mask.shape});
    if (inside.empty()) return false;
    if (subject_.kind == Subject::Kind::kForeground)
      return image_.foreground.find(inside, [&](const Box& part, bool) { return accept(part); }) >=
             0;
    if (subject_.kind == Subject::Kind::kObject) {
      const auto [z, y, x] = image_.places[subject_.code].pixel;
      const Box part = Box::at({z - 1, y - 2, x - 2}, {3, 5, 5}).intersect(inside);
      return !part.empty() && accept(part);
    }
    const Vec3 side = LabelledIndex::box_of(image_.mask.shape, 0).shape();
    Box blocks{{}, ceil_div(inside.hi, side)};
    for (int axis = 0; axis < 3; ++axis) blocks.lo[axis] = inside.lo[axis] / side[axis];
    const std::vector<uint16_t>& counts = image_.labelled.counts;
    bool accepted = false;
    for_each_pixel(blocks, [&](const Vec3& at) {
      const int64_t block = flat_index(ceil_div(image_.mask.shape, side), at[kZ], at[kY], at[kX]);
      if (accepted || (!counts.empty() && counts[block] == 0)) return;
      accepted = accept(LabelledIndex::box_of(image_.mask.shape, block).intersect(inside));
    });
    return accepted;
  }

  // The position itself, or the reflection of it that lies nearest to what the patch's centre
  // shows.
  Vector nearest_copy(Vector position) const {
    if (geometry_.border != Border::kMirror) return position;
    for (int axis = 0; axis < 3; ++axis) {
      const double period = 2.0 * (image_.mask.shape[axis] - 1);
      const double centre = geometry_.centre(patch_, axis);
      if (period == 0) continue;
      const double same = std::remainder(position[axis] - centre, period);
      const double reversed = std::remainder(-position[axis] - centre, period);
      position[axis] = centre + (std::abs(same) <= std::abs(reversed) ? same : reversed);
    }
    return position;
  }

  // Whether the box's middle lies within so many of its own diagonals from the patch.
  bool is_near(const Box& box, double diagonals) const {
    Vector middle{};
    for (int axis = 0; axis < 3; ++axis) middle[axis] = (box.lo[axis] + box.hi[axis] - 1) / 2.0;
    middle = nearest_copy(middle);
    const Vector place = map_.place_of(middle);
    const Vec3 pixel = map_.nearest_pixel(place);
    Vector beyond{};
    for (int axis = 0; axis < 3; ++axis)
      beyond[axis] = std::abs(place[axis] - pixel[axis]) <= 0.5 ? 0 : place[axis] - pixel[axis];
    const auto [z, y, x] = geometry_.warp->matrix * beyond;
    const auto [depth, height, width] = as_vector(box.shape());
    return z * z + y * y + x * x <= diagonals * (depth * depth + height * height + width * width);
  }

  bool shows(const Box& box) const {
    Box around = box;
    for (int axis = 0; axis < 3; ++axis) {
      around.lo[axis] = std::max(box.lo[axis] - 1, 0);
      around.hi[axis] = std::min(box.hi[axis] + 1, image_.mask.shape[axis]);
    }
    const Region part = image_.labels_in(around);
    bool is_shown = false;
    int left = 32;
    find_pixel(box, 0, [&](const Vec3& at) {
      if (!is_subject(part.label_at(at))) return false;
      const Vec3 pixel = map_.nearest_pixel(map_.place_of(nearest_copy(as_vector(at))));
      is_shown = is_on_subject(map_.position_of(pixel), around, part);
      return is_shown || --left == 0;
    });
    return is_shown;
  }

  // However it is rounded. `part` holds at least the box.
  bool is_on_subject(const Vector& position, const Box& box, const Region& part) const {
    Box nearest;
    for (int axis = 0; axis < 3; ++axis) {
      if (!(std::abs(position[axis]) < Box::kFar)) return false;
      nearest.lo[axis] = static_cast<int>(std::floor(position[axis] + kSurelyNearest));
      nearest.hi[axis] = static_cast<int>(std::ceil(position[axis] - kSurelyNearest)) + 1;
    }
    bool all = true;
    for_each_pixel(nearest, [&](Vec3 at) {
      for (int axis = 0; axis < 3; ++axis) {
        if (geometry_.border == Border::kMirror)
          at[axis] = mirror(at[axis], image_.mask.shape[axis]);
        all = all && at[axis] >= box.lo[axis] && at[axis] < box.hi[axis];
      }
      all = all && is_subject(part.label_at(at));
    });
    return all;
  }

  // The least and the greatest that `map` makes of the corners of the object's box.
  template <class Map>
  std::array<Vector, 2> extent_of_object(const Map& map) const {
    const Box& box = image_.places[subject_.code].box;
    std::array extent{Vector{HUGE_VAL, HUGE_VAL, HUGE_VAL},
                      Vector{-HUGE_VAL, -HUGE_VAL, -HUGE_VAL}};
    for_each_pixel({{}, {2, 2, 2}}, [&](Vec3 corner) {
      for (int axis = 0; axis < 3; ++axis)
        corner[axis] = corner[axis] == 0 ? box.lo[axis] : box.hi[axis] - 1;
      const Vector place = map(as_vector(corner));
      for (int axis = 0; axis < 3; ++axis) {
        extent[0][axis] = std::min(extent[0][axis], place[axis]);
        extent[1][axis] = std::max(extent[1][axis], place[axis]);
      }
    });
    return extent;
  }

  bool has_object_within_margins() const {
    const auto [low, high] = extent_of_object([&](const Vector& at) { return map_.place_of(at); });
    for (int axis = 0; axis < 3; ++axis) {
      const int first = subject_.margin[axis];
      const int last = patch_[axis] - 1 - first;
      const bool fits = high[axis] - low[axis] <= last - first;
      if (fits && (low[axis] < first - 0.5 || high[axis] > last + 0.5)) return false;
    }
    return true;
  }

  const SourceImage& image_;
  const Vec3 patch_;
  const Subject subject_;
  Geometry& geometry_;
  const PatchMap map_;
};

}  // namespace

void place_window(const SourceImage& image, const Vec3& patch, const Subject& subject,
                  const std::function<Vec3()>& sample_origin, Random& random, Geometry& geometry) {
  geometry.origin = sample_origin();
  if (!geometry.warp) return;
  WarpedWindow window(image, patch, subject, geometry);
  if (window.shows_subject()) return;
  for (int i = 1; i < kTries; ++i) {
    const Vec3 before = std::exchange(geometry.origin, sample_origin());
    if (geometry.origin != before && window.shows_subject()) return;
  }
  const std::optional<Vec3> pixel = window.draw_subject_pixel(random);
  if (!pixel) return;
  // The shortest move keeps most of the image in view, but would leave a mere pixel at the edge.
  const bool is_object = subject.kind == Subject::Kind::kObject;
  window.move_onto(*pixel, is_object, random);
  // Each move shows that pixel. Only displacements can push the rest of an object out.
  for (int i = 1; is_object && i < kTries && !window.shows_subject(); ++i)
    window.move_onto(*pixel, false, random);
}

}  // namespace starfeed
