#include "server/loading/find_excerpts.h"

#include <numeric>

#include "server/common/disjoint_boxes.h"
#include "server/common/tile_walk.h"
#include "server/formats/readers.h"
#include "server/loading/large_pair.h"
#include "server/loading/read_labels.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

constexpr int kCellSide = 64;
constexpr int kMargin = 32;
constexpr size_t kMostExcerpts = 4096;
constexpr double kMostLabelledShare = 0.25;

// The labels' box within each cell of a grid, by time and cell. So chunks' shapes do not matter.
using LabelledCells = std::map<std::pair<int, Vec3>, Box>;

Vec3 cell_shape(const LargePair& pair) {
  return {pair.dimensions == 2 ? 1 : kCellSide, kCellSide, kCellSide};
}

class LabelSearch {
 public:
  explicit LabelSearch(const LargePair& pair)
      : pair_(pair),
        request_(request_for_labels(pair.files, ReadRequest::Role::kMask, pair.image, {})),
        stored_(find_stored_chunks(pair.files.mask, request_)) {}

  bool is_ignored(double value) const {
    const std::optional<int64_t>& ignored = pair_.files.options.ignore_label;
    return value < 0 || (ignored && value == static_cast<double>(*ignored));
  }
  double fill_value() const { return stored_.fill_value; }

  // Nothing once the chunks that it has read, in a scattered order, show that most is labelled.
  std::optional<LabelledCells> run() const {
    constexpr int64_t kChunksAtOnce = 16;
    const int64_t count = std::ssize(stored_.chunks);
    int64_t step = count * 618 / 1000 + 1;
    while (std::gcd(step, count) > 1 && count > 0) ++step;
    LabelledCells cells;
    double labelled = 0;
    for (int64_t done = 0; done < count;) {
      // Later groups are larger, as a remote file is read fastest by many requests at once.
      std::vector<Found> found(
          std::min(done == 0 ? kChunksAtOnce : 8 * kChunksAtOnce, count - done));
      read_in_parallel(pair_.files.mask, std::ssize(found), [&](int64_t i) {
        found[i] = look_into(stored_.chunks[(done + i) * step % count]);
      });
      for (const Found& chunk : found) {
        for (const auto& [cell, box] : chunk.cells) cells[cell].include(box);
        labelled += chunk.pixels;
      }
      done += std::ssize(found);
      const double expected = labelled * static_cast<double>(count) / static_cast<double>(done);
      if (expected > 2 * kMostLabelledShare * pair_.mask.value_count()) return std::nullopt;
    }
    return cells;
  }

 private:
  struct Found {
    LabelledCells cells;
    double pixels = 0;  // That the chunk has of those cells.
  };

  Found look_into(const Window& chunk) const {
    Found found;
    for (const Excerpt& excerpt : pair_.mask_map.excerpts_in(chunk)) {
      ReadRequest request = request_;
      request.window = pair_.mask_map.window_of(excerpt);
      const RawArray part = read_array(pair_.files.mask, request);
      std::visit([&](const auto& values) { add_labels(values.data(), excerpt, found); },
                 part.values);
    }
    return found;
  }

  template <class T>
  void add_labels(const T* values, const Excerpt& excerpt, Found& found) const {
    const auto strides = pair_.mask_map.layout_of(excerpt).strides;
    const Vec3& lo = excerpt.box.lo;
    for_each_tile(cell_shape(pair_), excerpt.box, [&](const Vec3& cell, const Box& tile) {
      const Box part = tile.intersect(excerpt.box);
      Box labels;
      for_each_pixel(part, [&](const Vec3& at) {
        const auto value = static_cast<double>(
            values[(at[kZ] - lo[kZ]) * strides[kZ] + (at[kY] - lo[kY]) * strides[kY] +
                   (at[kX] - lo[kX]) * strides[kX]]);
        if (value != fill_value() && !is_ignored(value)) labels.include(Box::at(at, {1, 1, 1}));
      });
      if (labels.empty()) return;
      found.cells[{excerpt.time, cell}] = labels;
      found.pixels += static_cast<double>(volume(part.shape()));
    });
  }

  const LargePair& pair_;
  ReadRequest request_;
  StoredChunks stored_;
};

// No two overlap, so that no pixel is served twice. None if they are too many or too large.
std::vector<Excerpt> join_cells(const LabelledCells& cells, const LargePair& pair) {
  const Box whole{{}, pair.mask_map.shape()};
  const int in_plane = pair.files.options.labelled == Labelled::kPlanes ? Box::kFar : kMargin;
  const Vec3 margin{pair.dimensions == 2 ? 0 : kMargin, in_plane, in_plane};
  std::map<int, std::vector<Box>> by_time;
  size_t count = 0;
  for (const auto& [cell, box] : cells) {
    std::vector<Box>& boxes = by_time[cell.first];
    count -= boxes.size();
    add_joined(box.grown(margin).intersect(whole), boxes, {1, 0, 0});
    count += boxes.size();
    if (count > kMostExcerpts) return {};
  }
  std::vector<Excerpt> excerpts;
  for (auto& [time, boxes] : by_time) {
    std::ranges::sort(boxes, {}, &Box::lo);
    for (const Box& box : boxes) excerpts.push_back({time, box});
  }
  double pixels = 0;
  for (const Excerpt& each : excerpts) pixels += static_cast<double>(volume(each.box.shape()));
  if (pixels > kMostLabelledShare * pair.mask.value_count()) return {};
  return excerpts;
}

std::vector<Excerpt> around_labels(const LargePair& pair) {
  const ReadOptions& options = pair.files.options;
  if (!is_folder(pair.files.mask) || pair.mask_map.channels() > 1 ||
      options.mask_kind == MaskKind::kInverted)
    return {};
  const LabelSearch search(pair);
  const bool ignores_the_rest = search.is_ignored(search.fill_value());
  if (!ignores_the_rest && (search.fill_value() != 0 || options.labelled == Labelled::kEverything))
    return {};
  const std::optional<LabelledCells> cells = search.run();
  if (!cells) return {};
  if (cells->empty()) {
    const Box corner = Box::at({}, cell_shape(pair)).intersect({{}, pair.mask_map.shape()});
    return {{0, corner, Excerpt::Kind::kStandIn}};
  }
  std::vector<Excerpt> excerpts = join_cells(*cells, pair);
  for (Excerpt& each : excerpts) {
    if (!ignores_the_rest && options.labelled == Labelled::kAuto)
      each.kind = Excerpt::Kind::kPartial;
  }
  return excerpts;
}

}  // namespace

std::vector<Excerpt> find_excerpts(const FilePair& files, int dimensions) {
  if (files.mask.empty() || files.format || files.mask_is_object_folder || files.is_gold_truth ||
      !files.plane_masks.empty() || !files.outlines_beside.empty() ||
      !files.options.mask_channels.empty())
    return {};
  // Only the values tell whether an alpha channel counts, and what a turned image's axes are.
  const auto is_plain = [](const std::filesystem::path& file) {
    const RawArray header = read_array(file, {.with_values = false});
    return !header.last_sample_is_alpha && header.exif_orientation == 1 && !header.affine;
  };
  if (!is_plain(files.image) || !is_plain(files.mask) ||
      (files.has_class_image() && !is_plain(files.classes)))
    return {};
  const LargePair pair(files, dimensions);
  if (pair.mask.value_count() <= kLargePixels) return {};
  if (std::vector<Excerpt> excerpts = around_labels(pair); !excerpts.empty()) return excerpts;
  const std::vector<Excerpt> whole = pair.mask_map.excerpts_in({});
  return pair.is_sampled(whole[0]) ? whole : std::vector<Excerpt>();
}

}  // namespace starfeed
