#include "server/loading/partial_masks.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "server/common/errors.h"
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

}  // namespace

void ignore_unlabelled_planes(const FilePair& files, const Pixels& pixels, Mask& mask) {
  constexpr size_t kMostPlanes = 16;
  const Labelled labelled = files.options.labelled;
  if (mask.shape[kZ] == 1 || (labelled != Labelled::kAuto && labelled != Labelled::kPlanes)) return;
  const Buffer<Run> runs = mask.runs();
  std::vector<int> with_labels;
  for (const Run& run : runs) {
    if (with_labels.empty() || with_labels.back() != run.z) with_labels.push_back(run.z);
  }
  std::vector<Box> empty;
  for (int z = 0; z < mask.shape[kZ]; ++z) {
    if (!std::ranges::binary_search(with_labels, z)) empty.push_back(plane_of(mask, z));
  }
  if (labelled == Labelled::kPlanes) return mask.ignore_background(empty);
  const Region whole = region_of(pixels, mask);
  const auto is_ignored = [&](const Box& plane) {
    return whole.label_at(plane.lo) == kIgnoreLabel;
  };
  if (std::ranges::none_of(empty, is_ignored) && files.options.mask_kind != MaskKind::kLabels &&
      has_flat_objects(runs)) {
    const std::string planes = fmt::format(
        "{}{}",
        fmt::join(std::span(with_labels).first(std::min(with_labels.size(), kMostPlanes)), ", "),
        with_labels.size() > kMostPlanes ? ", ..." : "");
    throw DataError(
        "{} has objects that are one plane thick, in the planes {} of {} (from 0), so a 3D model "
        "would learn them flat. Give patch_size two numbers (for init, --dimensions 2), or link "
        "them from plane to plane. To train in 3D and ignore the other planes, set data.labelled: "
        "planes.",
        files.mask.string(), planes, mask.shape[kZ]);
  }
  if (empty.empty() || with_labels.empty()) return;
  if (!pixels.sample_hash) {
    std::vector<double> examples;
    for (size_t i = 0; i < with_labels.size(); i += ceil_div(with_labels.size(), kMostPlanes))
      examples.push_back(structure_of({whole, plane_of(mask, with_labels[i])}));
    const double least = least_structure(std::move(examples));
    std::erase_if(empty, [&](const Box& plane) { return structure_of({whole, plane}) <= least; });
  }
  if (empty.empty()) return;
  mask.ignore_background(empty);
  mask.warnings.push_back(
      fmt::format("{} has no label in {} that may have objects, such as plane {}, so nothing is "
                  "learnt there: if they are background, set data.labelled: everything",
                  files.image.string(), count_of(std::ssize(empty), "plane"), empty[0].lo[kZ]));
}

void ignore_unlabelled_margin(const Box& labelled, const Pixels& pixels, Mask& mask) {
  if (mask.object_count() == 0) return;  // Whether it is labelled at all is decided later.
  const Region whole = region_of(pixels, mask);
  std::vector<Box> sides;
  for (int axis = 0; axis < 3; ++axis) {
    sides.emplace_back(Box{{}, mask.shape}).hi[axis] = labelled.lo[axis];
    sides.emplace_back(Box{{}, mask.shape}).lo[axis] = labelled.hi[axis];
  }
  std::erase_if(sides, std::mem_fn(&Box::empty));
  // Objects that nobody has labelled on one side are likely on the others too.
  const auto has_objects = [&](const Box& side) {
    return structure_of({whole, side}) > least_structure({structure_of({whole, labelled})});
  };
  if (pixels.sample_hash || structure_of({whole, labelled}) == 0 ||
      std::ranges::any_of(sides, has_objects))
    mask.ignore_background(sides);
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
