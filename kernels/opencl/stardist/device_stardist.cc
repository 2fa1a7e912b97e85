#include "kernels/opencl/stardist/device_stardist.h"

#include <bit>

#include "kernels/labels/distance_transform.h"
#include "kernels/opencl/enqueue_kernels.h"
#include "kernels/opencl/stardist/star_table.h"
#include "kernels/targets/stardist/packed.h"
#include "kernels/targets/stardist/ray_table.h"

namespace starfeed::opencl {
namespace {

void marks_to_spans(std::span<const uint32_t> marks, size_t points, std::vector<Span>& spans) {
  spans.clear();
  for (uint32_t word = 0; word < marks.size(); ++word) {
    for (uint64_t bits = marks[word]; bits != 0; bits &= bits + (bits & -bits)) {
      const int first = std::countr_zero(bits);
      append_span({word * 32 + first, static_cast<uint32_t>(std::countr_one(bits >> first))},
                  spans);
    }
  }
  if (!spans.empty() && spans.back().end() > points)
    throw DeviceFailure("its results point beyond the patch");
}

void join_steps(std::span<const uint8_t> low, std::span<const uint8_t> high,
                stardist::Packed& out) {
  out.step_bytes = high.empty() ? 1 : 2;
  if (high.empty()) return copy_to(low, out.steps);
  out.steps.resize(2 * low.size());
  for (size_t i = 0; i < low.size(); ++i) {
    out.steps[2 * i] = low[i];
    out.steps[2 * i + 1] = high[i];
  }
}

// The kernels' comments give the buffers' layouts.
class DeviceStarDist final : public DeviceTarget {
 public:
  DeviceStarDist(const stardist::Spec& spec, Launch& empty)
      : completes_(spec.completion_crop.has_value()),
        fills_holes_(spec.fills_holes),
        has_classes_(spec.class_count > 0),
        points_(volume(spec.grid_shape())) {
    for (BufferName* name : {&ranks_, &list_, &squares_, &relaxed_, &maxima_, &parents_, &cleared_})
      *name = empty.new_work_buffer();
    labels_ = fills_holes_ ? empty.new_work_buffer() : kLabels;
    // StarDist subsamples before the distance transform in 2D, and after it in 3D.
    const Vec3 field_step = spec.dimensions == 2 ? spec.grid : Vec3{1, 1, 1};
    put(spec.patch, table_.patch);
    put(spec.crop(), table_.crop);
    put(spec.grid, table_.grid);
    put(spec.grid_shape(), table_.points);
    put(ceil_div(spec.inner(), field_step), table_.field);
    put(field_step, table_.field_step);
    table_.dimensions = spec.dimensions;
    table_.ray_count = static_cast<int>(spec.rays.size());
    table_.mark_words = static_cast<int>(round_up<size_t>(points_, kGroupSize) / 32);
    table_.has_high = stardist::RayTable::length_needed(spec) > 256 ? 1 : 0;
    table_.rays_at = empty.add_list(spec.rays);
    const auto costs = squared_lengths(spec.patch, spec.anisotropy);
    const auto class_pixels = spec.class_pixels();
    for (int axis = 0; axis < 3; ++axis) {
      table_.costs_at[axis] = empty.add_list(costs[axis]);
      if (has_classes_) table_.class_pixels_at[axis] = empty.add_list(class_pixels[axis]);
    }
    table_at_ = empty.add_list(std::span(&table_, 1));
  }

  ResultBytes result_bytes() const override {
    const size_t least = Places(*this, 0, 1).values;
    return {least, least + round_up(points_ * row_bytes(table_.has_high != 0), kWord)};
  }

  void add_sizes(const DevicePlan& sample, BufferSizes& sizes) const override {
    sizes[ranks_] += kWord * table_.mark_words;
    sizes[maxima_] += (sample.table.highest_label + 1) * kWord;
    sizes[list_] += points_ * kWord;
    for (const BufferName name : {squares_, relaxed_}) sizes[name] += field_pixels() * kWord;
    if (fills_holes_) sizes[labels_] += volume(as_vec3(table_.patch)) * kWord;
    if (!completes_) return;
    for (const BufferName name : {parents_, cleared_})
      sizes[name] += volume(as_vec3(table_.patch)) * kWord;
  }

  void enqueue(Commands& commands, size_t results_at) const override {
    const auto pack = [&](const char* kernel, size_t items, auto... buffers) {
      commands.run(Stage::kPacking, kernel, commands.each(items), table_at_, buffers...);
    };
    const Launch& launch = commands.launch;
    const auto on_pixels = [&](const char* kernel, auto... buffers) {
      commands.run(Stage::kPacking, kernel, commands.each(launch.pixels()), buffers...);
    };
    if (fills_holes_) on_pixels("fill_holes", kLabels, labels_);
    if (completes_) {
      on_pixels("seed_components", labels_, parents_);
      on_pixels("join_components", labels_, parents_);
      on_pixels("clear_components", parents_, labels_, cleared_);
    }
    const Places at(*this, results_at, launch.samples());
    pack("mark_points", points_, labels_, kResults, at.marks);
    pack("rank_words", kGroupSize, kResults, at.marks, at.counts, ranks_);
    pack("list_points", points_, kResults, at.marks, at.counts, ranks_, list_);
    if (has_classes_) pack("pick_class_labels", points_, labels_, kResults, at.classes);

    // About a fifth of a patch is foreground, so most work-items get one pixel.
    const cl::NDRange marchers(round_up<size_t>(ceil_div<size_t>(points_, 4), kGroupSize),
                               table_.ray_count, launch.samples());
    commands.run(Stage::kDistances, "count_steps", marchers, table_at_,
                 completes_ ? cleared_ : labels_, list_, kResults, at.counts, at.values, columns());

    enqueue_probability(commands, labels_, at, 0);
    if (completes_) enqueue_probability(commands, cleared_, at, 1);
  }

  size_t used_bytes(const Launch& launch, Section results) const override {
    size_t total = 0;
    bool is_any_wide = false;
    for (const SampleCounts& counts : values_in<SampleCounts>(results).first(launch.samples())) {
      if (counts.foreground > points_ || counts.is_wide > static_cast<unsigned>(table_.has_high) ||
          counts.before != total)
        throw DeviceFailure("its results contradict each other");
      total += counts.foreground;
      is_any_wide = is_any_wide || counts.is_wide != 0;
    }
    return Places(*this, 0, launch.samples()).values + total * row_bytes(is_any_wide);
  }

  PackedTarget collect(const Launch& launch, Section results, size_t i) const override {
    if (i == 0) used_bytes(launch, results);  // For its checks.
    const std::shared_ptr<stardist::Packed> out = results_.acquire();
    const Places at(*this, 0, launch.samples());
    const auto counts = values_in<SampleCounts>(results).first(launch.samples());
    const size_t foreground = counts[i].foreground;
    const size_t before = counts[i].before;
    const size_t total = counts.back().before + counts.back().foreground;
    const size_t words = table_.mark_words;
    const size_t rays = table_.ray_count;
    const auto marks = values_in<uint32_t>(results.subspan(at.marks));
    marks_to_spans(marks.subspan(2 * i * words, words), points_, out->foreground);
    marks_to_spans(marks.subspan((2 * i + 1) * words, words), points_, out->ignored);
    if (pixels_in(out->foreground) != foreground)
      throw DeviceFailure("its results contradict each other");
    const auto values = values_in<float>(results.subspan(at.values));
    copy_to(values.subspan(before, foreground), out->prob);
    copy_to(values.subspan(total).subspan(completes_ ? before : 0, completes_ ? foreground : 0),
            out->dist_mask);
    const auto steps = values_in<uint8_t>(results.subspan(at.values + kWord * columns() * total));
    join_steps(steps.subspan(before * rays, foreground * rays),
               counts[i].is_wide != 0 ? steps.subspan((total + before) * rays, foreground * rays)
                                      : steps.first(0),
               *out);
    if (has_classes_) {
      const auto labels =
          values_in<int32_t>(results.subspan(at.classes)).subspan(i * points_, points_);
      check_labels(labels, launch.source(i));
      stardist::encode_classes(labels, launch.source(i).classes, *out);
    }
    return {out->sections(), out};
  }

 private:
  // Where its arrays start in kResults. The values are as long as the foreground, so they are last.
  struct Places {
    Places(const DeviceStarDist& target, size_t start, size_t samples)
        : counts(start),
          marks(counts + samples * sizeof(SampleCounts)),
          classes(marks + samples * 2 * target.table_.mark_words * kWord),
          values(classes + (target.has_classes_ ? samples * target.points_ * kWord : 0)) {}

    cl_ulong counts, marks, classes, values;
  };

  // `prob`, and with shape completion `dist_mask`.
  cl_int columns() const { return completes_ ? 2 : 1; }
  size_t row_bytes(bool is_wide) const {
    return kWord * columns() + size_t{is_wide ? 2U : 1U} * table_.ray_count;
  }
  size_t field_pixels() const { return volume(as_vec3(table_.field)); }

  void enqueue_probability(Commands& commands, BufferName labels, const Places& at,
                           cl_int column) const {
    const auto run = [&](const char* kernel, size_t items, auto... arguments) {
      commands.run(Stage::kProbability, kernel, commands.each(items), table_at_, arguments...);
    };
    BufferName squares = squares_;
    BufferName spare = relaxed_;
    for (cl_int axis = kX; axis >= 3 - table_.dimensions; --axis) {
      run("relax_squares", field_pixels(), axis, labels, squares, spare);
      std::swap(squares, spare);
    }
    run("clear_maxima", commands.launch.most_objects() + 1, maxima_);
    run("find_maxima", field_pixels(), labels, squares, maxima_);
    run("pack_probability", points_, labels, squares, maxima_, list_, kResults, at.counts,
        at.values, column);
  }

  const bool completes_;
  const bool fills_holes_;
  const bool has_classes_;
  const size_t points_;
  StarTable table_{};
  cl_int table_at_;
  BufferName labels_, ranks_, list_, squares_, relaxed_, maxima_, parents_, cleared_;
  ObjectPool<stardist::Packed> results_;
};

}  // namespace

std::shared_ptr<const DeviceTarget> make_device_stardist(const Target& target, Launch& empty) {
  return std::make_shared<DeviceStarDist>(
      static_cast<const stardist::StarDistTarget&>(target).spec(), empty);
}

}  // namespace starfeed::opencl
