#include "kernels/opencl/enqueue_kernels.h"

#include <cstring>

#include "kernels/opencl/matrix_products.h"

namespace starfeed::opencl {
namespace {

size_t whole_groups(size_t items) { return round_up<size_t>(items, kGroupSize); }

cl::NDRange grid_of(size_t items, size_t rows = 1) { return {whole_groups(items), rows}; }

}  // namespace

void Commands::enqueue(Stage stage, const cl::Kernel& kernel, const cl::NDRange& range) {
  const cl::NDRange group =
      range.dimensions() == 2 ? cl::NDRange(kGroupSize, 1) : cl::NDRange(kGroupSize, 1, 1);
  queue.enqueueNDRangeKernel(kernel, cl::NullRange, range, group, nullptr, &last);
  stream.events(stage).push_back(last);
}

cl::NDRange Commands::each(size_t items) const { return grid_of(items, launch.samples()); }

// New tiles cross the bus in one transfer, however their pages are scattered.
void Commands::upload(const LaunchTables& tables, size_t fresh_pages) {
  const BufferSet& buffers = stream.buffers();
  const auto write = [&](BufferName name, size_t bytes) {
    queue.enqueueWriteBuffer(buffers[name], CL_FALSE, 0, bytes, buffers.staging(name), nullptr,
                             &stream.events(Stage::kUpload).emplace_back());
  };
  std::memcpy(buffers.staging(kTables), tables.words.data(), tables.words.size() * sizeof(int));
  write(kTables, tables.words.size() * sizeof(int));
  if (fresh_pages == 0) return;
  write(kUploads, fresh_pages * kPageBytes);
  run(Stage::kUpload, "place_pages", grid_of(kPageBytes / sizeof(cl_uint4), fresh_pages), kUploads,
      tiles);
}

// Each product turns the first axis from points into pixels and moves it to the back, so
// [z][y][x][component] ends as [component][z][y][x].
void Commands::displace(const OpTable& field, int slot, bool adds) {
  const BufferSet& buffers = stream.buffers();
  size_t size = 3 * volume(as_vec3(field.shape));
  BufferName from = kTables;
  for (int axis = 3 - launch.patch().dimensions; axis < 3; ++axis) {
    const size_t points = field.shape[axis];
    const size_t pixels = launch.patch().patch[axis];
    const BufferName to = axis == kZ ? kScratchA : axis == kY ? kScratchB : kPlanesA;
    const size_t first = from == kTables ? field.lists_at[3] : 0;
    stream.events(Stage::kWindow)
        .push_back(MatrixProducts::enqueue(
            queue, MatrixProducts::Left::kTransposed, {buffers[from], first, points, size / points},
            {buffers[kTables], static_cast<size_t>(field.lists_at[axis]), points, pixels},
            buffers[to], axis == kX ? 3 * launch.pixels() * slot : 0, axis == kX && adds));
    size = size / points * pixels;
    from = to;
  }
}

void Commands::read_windows(const LaunchTables& tables) {
  for (int slot = 0; slot < std::ssize(tables.displacements); ++slot) {
    const std::vector<OpTable>& fields = tables.displacements[slot];
    for (size_t i = 0; i < fields.size(); ++i) displace(fields[i], slot, i > 0);
  }
  run(Stage::kWindow, "read_window", each(launch.pixels()), tiles, kPlanesA, kImages, kLabels);
}

void Commands::convolve(cl_int index, const OpTable& op) {
  constexpr Stage kStage = Stage::kIntensity;
  const Vec3 shape = as_vec3(op.triple);
  cl::Buffer signal = stream.buffers()[kScratchA];
  cl::Buffer response = stream.buffers()[kScratchB];
  cl::Buffer spare = stream.buffers()[kScratchC];
  run(kStage, "pad_for_fourier", grid_of(volume(shape)), index, kImages, signal, response);
  fourier.enqueue(queue, shape, Fourier::Direction::kForward, signal, spare, stream.events(kStage));
  fourier.enqueue(queue, shape, Fourier::Direction::kForward, response, spare,
                  stream.events(kStage));
  run(kStage, "multiply_spectra", grid_of(volume(shape)), index, signal, response);
  fourier.enqueue(queue, shape, Fourier::Direction::kBackward, signal, spare,
                  stream.events(kStage));
  run(kStage, "crop_from_fourier", grid_of(launch.pixels()), index, signal, kImages);
}

void Commands::recolour(cl_int index, const OpTable& op) {
  const BufferSet& buffers = stream.buffers();
  run(Stage::kIntensity, "read_colours", grid_of(launch.pixels()), index, kImages, kScratchA);
  stream.events(Stage::kIntensity)
      .push_back(MatrixProducts::enqueue(
          queue, MatrixProducts::Left::kAsItIs,
          {buffers[kTables], static_cast<size_t>(op.lists_at[3]), 3, 4},
          {buffers[kScratchA], 0, 4, launch.pixels()}, buffers[kScratchB], 0, false));
  run(Stage::kIntensity, "write_colours", grid_of(launch.pixels()), index, kScratchB, kImages);
}

void Commands::apply_intensity(const Schedule& schedule) {
  constexpr Stage kStage = Stage::kIntensity;
  const size_t pixels = launch.pixels();
  for (const auto& [kind, first, count, bounds_at] : schedule.passes) {
    switch (kind) {
      case PassKind::kPointwise:
        run(kStage, "apply_pointwise",
            grid_of(ceil_div<size_t>(pixels, 64) * 16, launch.samples() * launch.patch().channels),
            bounds_at, kImages);
        break;
      case PassKind::kMean:
        run(kStage, "stretch_contrast", grid_of(kGroupSize, count), first, kImages);
        break;
      case PassKind::kSeparable:
        for (cl_int axis = kX; axis >= 3 - launch.patch().dimensions; --axis) {
          run(kStage, "filter_axis", grid_of(pixels, count), first, axis, kImages,
              axis == kY ? kPlanesA : kPlanesB, axis == kY ? kPlanesB : kPlanesA);
        }
        break;
      case PassKind::kFourier:
        for (cl_int i = first; i < first + count; ++i) convolve(i, schedule.ops[i]);
        break;
      case PassKind::kColour:
        for (cl_int i = first; i < first + count; ++i) recolour(i, schedule.ops[i]);
        break;
    }
  }
}

}  // namespace starfeed::opencl
