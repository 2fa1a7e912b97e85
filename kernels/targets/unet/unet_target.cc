#include "kernels/targets/unet/unet_target.h"

#include <cmath>

#include "kernels/base/object_pool.h"
#include "kernels/targets/foreground/patch_objects.h"

namespace starfeed::unet {
namespace {

constexpr int kWeightSteps = 4096;
constexpr uint8_t kInside = 1;
constexpr uint8_t kBoundary = 2;

struct Result {
  PatchObjects objects;
  Buffer<uint8_t> semantic;
  RunLengths<float> weights;
};

void classify(std::span<const int32_t> labels, const PatchObjects& objects, uint8_t* out) {
  const Vec3& shape = objects.shape;
  const int64_t plane = int64_t{shape[kY]} * shape[kX];
  for (const Run& run : objects.runs) {
    if (run.label < 0) continue;
    const int32_t* first = &labels[flat_index(shape, run.z, run.y, run.begin)];
    // Beyond the patch's edge, the pixel stands in for its neighbour.
    const std::array rows{
        first - (run.y > 0 ? shape[kX] : 0), first + (run.y + 1 < shape[kY] ? shape[kX] : 0),
        first - (run.z > 0 ? plane : 0), first + (run.z + 1 < shape[kZ] ? plane : 0)};
    const int length = run.end - run.begin;
    for (int x = 0; x < length; ++x) {
      int32_t differences = 0;
      for (const int32_t* row : rows) differences |= row[x] ^ run.label;
      out[x] = differences == 0 ? kInside : kBoundary;
    }
    if (run.begin > 0) out[0] = kBoundary;
    if (run.end < shape[kX]) out[length - 1] = kBoundary;
    out += length;
  }
}

}  // namespace

UnetTarget::UnetTarget(const Spec& spec) : spec_(spec) {
  const double in_sigmas = std::sqrt(2 * std::log(std::max(spec.w0 / 5e-5, 2.0)));
  widest_gap_ = static_cast<float>(spec.sigma * in_sigmas);
  reach_.costs = squared_lengths(spec.patch, spec.spacing);
  for (int axis = 0; axis < 3; ++axis) {
    reach_.margin[axis] =
        static_cast<int>(std::min<double>(widest_gap_ / spec.spacing[axis], spec.patch[axis]));
  }
  for (int step = 0; step <= kWeightSteps + 1; ++step) {
    const double gap = in_sigmas * step / kWeightSteps;
    weights_.push_back(static_cast<float>(1 + spec.w0 * std::exp(-gap * gap / 2)));
  }
}

std::vector<ArraySpec> UnetTarget::arrays() const {
  return {{"semantic",
           ValueType::kUint8,
           spec_.patch,
           {},
           {.values = 1, .spans = 2, .ignored_spans = 3}},
          {"weights", ValueType::kFloat, spec_.patch, 1, {.values = 4, .lengths = 5}}};
}

std::vector<Panel> UnetTarget::panels() const {
  const auto show_semantic = [this](const SampleArrays& arrays, const Slice& /*slice*/) {
    return by_pixel(arrays, spec_.patch, [kinds = arrays.get<uint8_t>("semantic")](int64_t pixel) {
      // Not in the colours of the first classes.
      return kinds[pixel] == 0 ? paint::kBackground : Paint(paint::Class{kinds[pixel] + 2});
    });
  };
  const auto show_weights = [this](const SampleArrays& arrays, const Slice& /*slice*/) {
    const std::span<const float> weights = arrays.get<float>("weights");
    const float most = std::max(std::ranges::max(weights), 2.0F);
    return by_pixel(arrays, spec_.patch,
                    [=](int64_t pixel) { return paint::Level{(weights[pixel] - 1) / (most - 1)}; });
  };
  return {{"semantic", show_semantic}, {"weights", show_weights}};
}

Target::Memory UnetTarget::memory() const {
  return {.per_sample = 40 * static_cast<double>(volume(spec_.patch))};
}

float UnetTarget::weight_of(float gap) const {
  if (gap >= widest_gap_) return 1;
  const float place = gap * (kWeightSteps / widest_gap_);
  const auto step = static_cast<int>(place);
  return weights_[step] +
         (place - static_cast<float>(step)) * (weights_[step + 1] - weights_[step]);
}

Target::Kernel UnetTarget::make_kernel(bool has_device) const {
  return [this, has_device, results = ObjectPool<Result>(), finders = ObjectPool<NearestObjects>()](
             const LabelPatch& patch, StageTimer timer) {
    const std::shared_ptr<Result> out = results.acquire();
    PatchObjects& objects = out->objects;
    objects.find(patch.labels, spec_.patch);
    out->semantic.resize(objects.pixels);
    classify(patch.labels, objects, out->semantic.data());
    timer.lap(Stage::kPacking);

    const auto finder = finders.acquire();
    const std::span<const float> gaps =
        has_device ? finder->gaps(patch.from_device)
                   : finder->gaps(objects.runs, objects.pieces(), spec_.patch, reach_);
    out->weights.clear();
    int64_t done = 0;
    const auto add_background_until = [&](int64_t end) {
      while (done < end) {
        const int64_t first = done;
        while (done < end && gaps[done] >= widest_gap_) ++done;
        out->weights.add(1, done - first);
        if (done < end) out->weights.add(weight_of(gaps[done++]), 1);
      }
    };
    for (const Run& run : objects.runs) {
      add_background_until(flat_index(spec_.patch, run.z, run.y, run.begin));
      out->weights.add(run.label > 0 ? 1 : 0, run.end - run.begin);
      done += run.end - run.begin;
    }
    add_background_until(volume(spec_.patch));
    timer.lap(Stage::kDistances);
    return PackedTarget{
        {section_of(out->semantic), section_of(objects.foreground), section_of(objects.ignored),
         std::span<const float>(out->weights.values), section_of(out->weights.lengths)},
        out};
  };
}

}  // namespace starfeed::unet
