#include "server/loading/partial_masks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "server/common/errors.h"
#include "server/common/quantile.h"
#include "server/common/tile_walk.h"
#include "server/image/image_content.h"

namespace starfeed {
namespace {

Box plane_of(const Mask& mask, int z) {
  return {{z, 0, 0}, {z + 1, mask.shape[kY], mask.shape[kX]}};
}

// Nearly all of its objects' pixels are in objects that are wide, and yet one plane thick.
bool has_flat_objects(const Buffer<Run>& runs) {
  constexpr int kWide = 5;
  ComponentFinder finder;
  int64_t flat = 0;
  int64_t all = 0;
  for (const Component& object : finder.whole_objects(runs)) {
    const Vec3 shape = object.box.shape();
    all += std::ssize(object.runs);
    std::set<int> planes;
    for (const uint32_t i : object.runs) planes.insert(runs[i].z);
    const auto neighbours =
        std::ranges::adjacent_find(planes, [](int a, int b) { return b == a + 1; });
    if (neighbours == planes.end() && std::min(shape[kY], shape[kX]) >= kWide)
      flat += std::ssize(object.runs);
  }
  return 10 * flat > 9 * all;
}

// The objects of `all_cells` that are not in the mask.
std::vector<Box> cells_not_in(const Region& labelled, const Mask& all_cells) {
  const Buffer<Run> runs = all_cells.runs();
  std::vector<Box> boxes;
  ComponentFinder finder;
  for (const Component& cell : finder.whole_objects(runs)) {
    int64_t balance = 0;
    for (const uint32_t i : cell.runs)
      for_each_pixel(runs[i].box(),
                     [&](const Vec3& at) { balance += labelled.label_at(at) == 0 ? 1 : -1; });
    if (balance > 0) boxes.push_back(cell.box);
  }
  return boxes;
}

// The pieces of the background that look like objects, and have so many pixels.
std::vector<Box> objects_in_background(const ImageBox& whole, const ObjectBrightness& brightness,
                                       int64_t least) {
  const Vec3 shape = whole.box.shape();
  Buffer<Run> runs;
  std::vector<int32_t> row(shape[kX]);
  for_each_pixel(whole.box, [&](const Vec3& at) {
    row[at[kX]] =
        whole.region.label_at(at) == 0 && brightness.looks_like_object(whole.region.grey_at(at))
            ? 1
            : 0;
    if (at[kX] + 1 == shape[kX]) append_runs(row, at[kZ], at[kY], runs);
  });
  std::vector<Box> boxes;
  ComponentFinder finder;
  for (const Component& piece : finder.connected(runs, shape)) {
    if (pixels_in(piece, runs) >= least) boxes.push_back(piece.box);
  }
  return boxes;
}

constexpr size_t kMostPlanes = 16;

struct Planes {
  Planes(const Mask& mask, const Buffer<Run>& runs) {
    for (const Run& run : runs) {
      if (with_labels.empty() || with_labels.back() != run.z) with_labels.push_back(run.z);
    }
    for (int z = 0; z < mask.shape[kZ]; ++z) {
      if (!std::ranges::binary_search(with_labels, z)) empty.push_back(plane_of(mask, z));
    }
  }

  std::vector<int> with_labels;
  std::vector<Box> empty;
};

void refuse_if_flat(const FilePair& files, const Region& whole, const Mask& mask,
                    const Buffer<Run>& runs, const Vec3& origin) {
  auto [with_labels, empty] = Planes(mask, runs);
  const auto is_ignored = [&](const Box& plane) {
    return whole.label_at(plane.lo) == kIgnoreLabel;
  };
  if (std::ranges::any_of(empty, is_ignored) || files.options.mask_kind == MaskKind::kLabels ||
      !has_flat_objects(runs))
    return;
  for (int& plane : with_labels) plane += origin[kZ];
  const Vec3 first = runs[0].box().moved(origin).lo;
  const std::string planes = fmt::format(
      "{}{}",
      fmt::join(std::span(with_labels).first(std::min(with_labels.size(), kMostPlanes)), ", "),
      with_labels.size() > kMostPlanes ? ", ..." : "");
  throw DataError(
      "{} has objects that are one plane thick, in the planes {} (from 0), first at x {}, y {}. A "
      "3D model would learn them flat. Give patch_size two numbers (for init, --dimensions 2), or "
      "link them from plane to plane, or remove them. To train in 3D and ignore the other planes, "
      "set data.labelled: planes.",
      files.mask.string(), planes, first[kX], first[kY]);
}

// The median along each axis. Precondition: there is an object.
Vec3 usual_extents(const Buffer<Run>& runs) {
  std::array<std::vector<int>, 3> extents;
  ComponentFinder finder;
  for (const Component& object : finder.whole_objects(runs)) {
    for (int axis = 0; axis < 3; ++axis) extents[axis].push_back(object.box.shape()[axis]);
  }
  return {quantile_of(extents[kZ], 0.5), quantile_of(extents[kY], 0.5),
          quantile_of(extents[kX], 0.5)};
}

// Of the empty planes between two labelled ones, or between one and the volume's end. A faint plane
// may show only the labelled objects, out of focus. But their light fades within their own `depth`,
// so what is still there beyond it comes from dim objects.
void add_planes_with_objects(const Region& whole, std::span<const Box> gap, int planes,
                             double least, int depth, std::vector<Box>& found) {
  constexpr double kFaintest = 1.0 / 64;  // Of `least`, which is 5 % of the labelled contrast.
  std::vector<double> structures;
  for (const Box& plane : gap) structures.push_back(structure_of({whole, plane}));
  const bool follows_labels = gap.front().lo[kZ] > 0;
  const bool precedes_labels = gap.back().hi[kZ] < planes;
  const double beside_labels =
      std::max(follows_labels ? structures.front() : 0, precedes_labels ? structures.back() : 0);
  const double unfaded = std::clamp(beside_labels / 2, kFaintest * least, least);
  for (int i = follows_labels ? depth : 0; i < std::ssize(gap) - (precedes_labels ? depth : 0);
       ++i) {
    if (structures[i] > unfaded) least = 0;
  }
  for (size_t i = 0; i < gap.size(); ++i) {
    if (structures[i] > least) found.push_back(gap[i]);
  }
}

std::vector<Box> planes_with_objects(const Region& whole, const Mask& mask,
                                     const Buffer<Run>& runs) {
  const auto [with_labels, empty] = Planes(mask, runs);
  std::vector<double> examples;
  for (size_t i = 0; i < with_labels.size(); i += ceil_div(with_labels.size(), kMostPlanes))
    examples.push_back(structure_of({whole, plane_of(mask, with_labels[i])}));
  const double least = least_structure(std::move(examples));
  const int depth = usual_extents(runs)[kZ];
  std::vector<Box> found;
  for (size_t first = 0, end = 1; first < empty.size(); ++end) {
    if (end < empty.size() && empty[end].lo[kZ] == empty[end - 1].hi[kZ]) continue;
    add_planes_with_objects(whole, std::span(empty).subspan(first, end - first), mask.shape[kZ],
                            least, depth, found);
    first = end;
  }
  return found;
}

// The tiles that have no object in or beside them. A tile is about as large as an object.
std::vector<Box> gaps_between(const Buffer<Run>& runs, const Box& labelled, const Vec3& side) {
  std::set<Vec3> occupied;
  for (const Run& run : runs)
    for_each_tile(side, run.box(),
                  [&](const Vec3& at, const Box& /*tile*/) { occupied.insert(at); });
  std::vector<Box> gaps;
  for_each_tile(side, labelled, [&](const Vec3& at, const Box& tile) {
    bool is_near = false;
    for_each_pixel(Box::at(at, {1, 1, 1}).grown({1, 1, 1}),
                   [&](const Vec3& other) { is_near = is_near || occupied.contains(other); });
    if (!is_near) gaps.push_back(tile);
  });
  return gaps;
}

}  // namespace

void refuse_flat_objects(const FilePair& files, const Pixels& pixels, const Mask& mask,
                         const Vec3& origin) {
  if (mask.shape[kZ] > 1) refuse_if_flat(files, region_of(pixels, mask), mask, mask.runs(), origin);
}

void ignore_unlabelled_planes(const FilePair& files, const Pixels& pixels, Mask& mask,
                              const Vec3& origin) {
  const Labelled labelled = files.options.labelled;
  if (mask.shape[kZ] == 1 || (labelled != Labelled::kAuto && labelled != Labelled::kPlanes)) return;
  const Buffer<Run> runs = mask.runs();
  auto [with_labels, empty] = Planes(mask, runs);
  if (labelled == Labelled::kPlanes) return mask.ignore_background(empty);
  const Region whole = region_of(pixels, mask);
  refuse_if_flat(files, whole, mask, runs, origin);
  if (empty.empty() || with_labels.empty()) return;
  if (!pixels.sample_hash) empty = planes_with_objects(whole, mask, runs);
  if (empty.empty()) return;
  mask.ignore_background(empty);
  mask.warnings.push_back(fmt::format(
      "{} has no label in {} that may have objects, such as plane {}, so nothing is "
      "learnt there: if they are background, set data.labelled: everything",
      files.image.string(), count_of(std::ssize(empty), "plane"), origin[kZ] + empty[0].lo[kZ]));
}

void ignore_unlabelled_surroundings(const Pixels& pixels, Mask& mask) {
  constexpr Vec3 kLeastSide{2, 16, 16};
  const Buffer<Run> runs = mask.runs();
  if (runs.empty()) return;  // Whether it is labelled at all is decided later.
  Box labelled;
  for (const Run& run : runs) labelled.include(run.box());
  const Box all{{}, mask.shape};
  const Region whole = region_of(pixels, mask);
  const double least = pixels.sample_hash ? 0 : least_structure({structure_of({whole, labelled})});
  const auto may_have_objects = [&](const Box& box) {
    return least == 0 || structure_of({whole, box.intersect(all)}) > least;
  };
  Vec3 side = usual_extents(runs);
  std::vector<Box> ignored;
  for (int axis = 0; axis < 3; ++axis) {
    side[axis] = std::max(side[axis], kLeastSide[axis]);
    ignored.emplace_back(all).hi[axis] = labelled.lo[axis];
    ignored.emplace_back(all).lo[axis] = labelled.hi[axis];
  }
  std::erase_if(ignored, std::mem_fn(&Box::empty));
  // Objects that nobody has labelled on one side are likely on the others too.
  if (std::ranges::none_of(ignored, may_have_objects)) ignored.clear();
  std::set<Vec3> tiles;
  for (const Box& gap : gaps_between(runs, labelled, side)) {
    if (!may_have_objects(gap.grown(side))) continue;
    for_each_tile(side, gap.grown(side).grown(side).intersect(all),
                  [&](const Vec3& at, const Box& tile) {
                    if (tiles.insert(at).second) ignored.push_back(tile);
                  });
  }
  mask.ignore_background(ignored);
}

bool is_all_ignored(const Mask& mask) {
  const auto ignored = static_cast<uint32_t>(mask.ignore_code());
  return std::visit([&](const auto& codes) { return std::ranges::count(codes, ignored); },
                    mask.codes) == volume(mask.shape);
}

void ignore_unlabelled_cells(const FilePair& files, const Mask* all_cells, const Pixels& pixels,
                             Mask& mask) {
  const Buffer<Run> runs = mask.runs();
  Vec3 largest{};
  int64_t covered = 0;
  ComponentFinder finder;
  for (const Component& cell : finder.whole_objects(runs)) {
    for (int axis = 0; axis < 3; ++axis)
      largest[axis] = std::max(largest[axis], cell.box.shape()[axis]);
    covered += pixels_in(cell, runs);
  }
  const ImageBox whole{region_of(pixels, mask), {{}, mask.shape}};
  if (covered == volume(mask.shape)) return;
  if (covered == 0) return mask.ignore_background({&whole.box, 1});
  std::vector<Box> others;
  if (all_cells != nullptr) {
    others = cells_not_in(whole.region, *all_cells);
  } else if (const auto brightness = ObjectBrightness::measure(whole)) {
    others = objects_in_background(whole, *brightness, covered / mask.object_count() / 4);
  } else {
    throw DataError(
        "{} is gold truth, which often outlines only some cells, and nothing tells where the "
        "others are: put the Challenge's folder TRA beside SEG. If all cells are outlined, set "
        "data.labelled: everything.",
        files.mask.string());
  }
  // A mark may lie anywhere within its cell, which may be larger than those that are outlined.
  for (Box& box : others) {
    for (int axis = 0; axis < 3; ++axis) {
      const int margin = std::max(largest[axis] * 5 / 4 - box.shape()[axis], 2);
      box.lo[axis] -= margin;
      box.hi[axis] += margin;
    }
  }
  mask.ignore_background(others);
}

}  // namespace starfeed
