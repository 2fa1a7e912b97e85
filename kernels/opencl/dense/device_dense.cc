#include "kernels/opencl/dense/device_dense.h"

#include "kernels/opencl/dense/object_table.h"
#include "kernels/opencl/enqueue_kernels.h"
#include "kernels/targets/cellpose/cellpose_target.h"
#include "kernels/targets/unet/nearest_objects.h"
#include "kernels/targets/unet/unet_target.h"

// The kernels' comments give the buffers' layouts.
namespace starfeed::opencl {
namespace {

class DenseTarget : public DeviceTarget {
 public:
  // All values are from `least` to `most`.
  DenseTarget(const Launch& empty, int channels, float least, float most)
      : pixels_(empty.pixels()), values_(pixels_ * channels), least_(least), most_(most) {}

  ResultBytes result_bytes() const override { return {bytes(), bytes()}; }
  size_t used_bytes(const Launch& launch, Section /*results*/) const override {
    return launch.samples() * bytes();
  }
  PackedTarget collect(const Launch& /*launch*/, Section results, size_t sample) const override {
    const auto values = values_in<float>(results).subspan(sample * values_, values_);
    const auto is_in_range = [&](float value) { return least_ <= value && value <= most_; };
    if (!std::ranges::all_of(values, is_in_range))
      throw DeviceFailure("its results are out of range");
    const std::shared_ptr<Buffer<float>> out = results_.acquire();
    copy_to(values, *out);
    return {{std::span<const float>(*out)}, out};
  }

 protected:
  size_t pixels() const { return pixels_; }
  size_t bytes() const { return values_ * sizeof(float); }

 private:
  size_t pixels_;
  size_t values_;
  float least_;
  float most_;
  ObjectPool<Buffer<float>> results_;
};

// Vectors of length 1 at most, from each object's measures.
class ObjectVectors : public DenseTarget {
 public:
  explicit ObjectVectors(Launch& empty)
      : DenseTarget(empty, empty.patch().dimensions, -1.001F, 1.001F),
        objects_(empty.new_work_buffer()) {}

  void add_sizes(const DevicePlan& sample, BufferSizes& sizes) const override {
    sizes[objects_] += (sample.table.highest_label + 1) * sizeof(ObjectTable);
  }

 protected:
  static void run(Commands& commands, const char* kernel, size_t items, const auto&... arguments) {
    commands.run(Stage::kDistances, kernel, commands.each(items), arguments...);
  }
  void measure_objects(Commands& commands) const {
    run(commands, "clear_objects", commands.launch.most_objects() + 1, objects_);
    run(commands, "measure_objects", pixels(), kLabels, objects_);
  }

  const BufferName objects_;
};

class DeviceHover final : public ObjectVectors {
 public:
  using ObjectVectors::ObjectVectors;

  void enqueue(Commands& commands, size_t results_at) const override {
    measure_objects(commands);
    run(commands, "write_hv", pixels(), kLabels, objects_, kResults, cl_ulong{results_at});
  }
};

class DeviceCellpose final : public ObjectVectors {
 public:
  explicit DeviceCellpose(Launch& empty) : ObjectVectors(empty) {
    for (BufferName* name : {&diffusions_, &present_, &list_, &heat_})
      *name = empty.new_work_buffer();
  }

  void add_sizes(const DevicePlan& sample, BufferSizes& sizes) const override {
    ObjectVectors::add_sizes(sample, sizes);
    sizes[diffusions_] += sizeof(DiffusionTable);
    sizes[present_] += (sample.table.highest_label + 1) * sizeof(cl_int);
    sizes[list_] += pixels() * sizeof(cl_int2);
    sizes[heat_] += 2 * pixels() * sizeof(cl_double);
  }

  void enqueue(Commands& commands, size_t results_at) const override {
    measure_objects(commands);
    run(commands, "clear_diffusion", 1, diffusions_);
    run(commands, "plan_diffusion", commands.launch.most_objects() + 1, objects_, diffusions_,
        present_);
    const Needs needs = read_needs(commands);
    const size_t items = std::clamp<size_t>(needs.objects, 1, kMostGroups) * kGroupSize;
    run(commands, "list_object_pixels", pixels(), kLabels, objects_, list_, heat_);
    run(commands, "find_centres", items, objects_, diffusions_, present_, list_);
    for (cl_int done = 0; done < needs.steps; done += kStepsAtOnce)
      run(commands, "spread_in_small", items, done, objects_, diffusions_, present_, list_, heat_);
    for (cl_int step = 1; step <= needs.steps_of_large; ++step) {
      run(commands, "spread_in_large", needs.large_pixels, step, objects_, diffusions_, kLabels,
          list_, heat_);
    }
    run(commands, "write_flows", pixels(), kLabels, heat_, kResults, cl_ulong{results_at});
  }

 private:
  static constexpr size_t kMostGroups = 1024;

  // The most of any sample.
  struct Needs {
    int objects = 0;
    int steps = 0;
    int steps_of_large = 0;
    int large_pixels = 0;
  };

  // Only the device knows the objects.
  Needs read_needs(Commands& commands) const {
    const Launch& launch = commands.launch;
    std::vector<DiffusionTable> samples(launch.samples());
    commands.read(diffusions_, std::as_writable_bytes(std::span(samples)));
    Needs needs;
    for (const DiffusionTable& sample : samples) {
      if (sample.steps > cellpose::steps_for(launch.shape(), launch.patch().dimensions) ||
          sample.large_pixels > launch.patch().pixels)
        throw DeviceFailure("its objects are larger than the patch");
      needs.objects = std::max(needs.objects, sample.objects);
      needs.steps = std::max(needs.steps, sample.steps);
      needs.large_pixels = std::max(needs.large_pixels, sample.large_pixels);
      if (sample.large_pixels > 0)
        needs.steps_of_large = std::max(needs.steps_of_large, sample.steps);
    }
    return needs;
  }

  BufferName diffusions_, present_, list_, heat_;
};

class DeviceUnet final : public DenseTarget {
 public:
  DeviceUnet(const unet::Reach& reach, Launch& empty)
      : DenseTarget(empty, 2, 0, unet::kFar), margin_(reach.margin) {
    for (int axis = 0; axis < 3; ++axis) costs_at_[axis] = empty.add_list(reach.costs[axis]);
    for (int turn = 0; turn < 2; ++turn) {
      squares_[turn] = empty.new_work_buffer();
      whose_[turn] = empty.new_work_buffer();
    }
  }

  void add_sizes(const DevicePlan& /*sample*/, BufferSizes& sizes) const override {
    for (const BufferName name : {squares_[0], squares_[1], whose_[0], whose_[1]})
      sizes[name] += bytes();
  }

  void enqueue(Commands& commands, size_t results_at) const override {
    const int last = 3 - commands.launch.patch().dimensions;
    for (cl_int axis = kX; axis >= last; --axis) {
      const int to = axis % 2;
      commands.run(Stage::kDistances, "relax_nearest", commands.each(pixels()), axis, margin_[axis],
                   costs_at_[axis], unet::kFar, kLabels, squares_[1 - to], whose_[1 - to],
                   axis == last ? kResults : squares_[to], cl_ulong{axis == last ? results_at : 0},
                   whose_[to]);
    }
  }

 private:
  Vec3 margin_;
  Vec3 costs_at_{};
  std::array<BufferName, 2> squares_{};
  std::array<BufferName, 2> whose_{};
};

}  // namespace

std::shared_ptr<const DeviceTarget> make_device_cellpose(const Target& /*target*/, Launch& empty) {
  return std::make_shared<DeviceCellpose>(empty);
}

std::shared_ptr<const DeviceTarget> make_device_hover(const Target& /*target*/, Launch& empty) {
  return std::make_shared<DeviceHover>(empty);
}

std::shared_ptr<const DeviceTarget> make_device_unet(const Target& target, Launch& empty) {
  return std::make_shared<DeviceUnet>(static_cast<const unet::UnetTarget&>(target).reach(), empty);
}

}  // namespace starfeed::opencl
