// The smallest whole target, which only a test's daemon has. Its array `inside` is 1 on objects, 0
// on the background and 255 where the label is "ignore".
#include "server/config/targets/targets.h"

namespace starfeed {
namespace {

class InsideTarget final : public Target {
 public:
  explicit InsideTarget(const Vec3& patch) : patch_(patch) {}

  std::string_view name() const override { return "inside"; }

  std::vector<ArraySpec> arrays() const override {
    return {
        {"inside", ValueType::kUint8, patch_, {}, {.values = 1, .spans = 2, .ignored_spans = 3}}};
  }

  Memory memory() const override {
    return {.per_sample = 9.0 * static_cast<double>(volume(patch_))};
  }

  Kernel make_cpu_kernel(ThreadPool& /*pool*/) const override {
    struct Result {
      std::vector<uint8_t> values;
      std::vector<Span> objects;
      std::vector<Span> ignored;
    };
    return [](const LabelPatch& patch, StageTimer /*timer*/) {
      const auto out = std::make_shared<Result>();
      for (uint32_t i = 0; i < patch.labels.size(); ++i) {
        if (patch.labels[i] != 0)
          append_span({i, 1}, patch.labels[i] > 0 ? out->objects : out->ignored);
      }
      out->values.assign(pixels_in(out->objects), 1);
      return PackedTarget{
          {section_of(out->values), section_of(out->objects), section_of(out->ignored)}, out};
    };
  }

  std::vector<Panel> panels() const override {
    const auto show = [this](const SampleArrays& arrays, const Slice& /*slice*/) {
      return by_pixel(arrays, patch_, [inside = arrays.get<uint8_t>("inside")](int64_t pixel) {
        return paint::Level{static_cast<float>(inside[pixel])};
      });
    };
    return {{"inside", show}};
  }

 private:
  Vec3 patch_;
};

std::shared_ptr<const Target> make(const Recipe& recipe) {
  return std::make_shared<InsideTarget>(recipe.patch);
}

[[maybe_unused]] const bool kIsRegistered = (target_kinds().push_back({"inside", make}), true);

}  // namespace
}  // namespace starfeed
