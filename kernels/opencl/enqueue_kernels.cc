#include "kernels/opencl/enqueue_kernels.h"

#include <cstring>

#include "kernels/opencl/matrix_products.h"

namespace starfeed::opencl {
namespace {

cl::NDRange grid_of(size_t items, size_t rows = 1) {
  return {round_up<size_t>(items, kGroupSize), rows};
}

}  // namespace

void Commands::enqueue(Stage stage, const cl::Kernel& kernel, const cl::NDRange& range) {
  const cl::NDRange group =
      range.dimensions() == 2 ? cl::NDRange(kGroupSize, 1) : cl::NDRange(kGroupSize, 1, 1);
  queue.enqueueNDRangeKernel(kernel, cl::NullRange, range, group, nullptr, &last);
  stream.events(stage).push_back(last);
}

cl::NDRange Commands::each(size_t items) const { return grid_of(items, launch.samples()); }

void Commands::read(BufferName name, std::span<std::byte> to) {
  queue.flush();
  await(last);
  queue.enqueueReadBuffer(stream.buffers()[name], CL_TRUE, 0, to.size(), to.data(), nullptr,
                          &stream.events(Stage::kDownload).emplace_back());
}

// New tiles cross the bus in one transfer, however their pages are scattered.
void Commands::upload(const LaunchTables& tables, size_t fresh_pages) {
  const BufferSet& buffers = stream.buffers();
  const auto write = [&](BufferName name, size_t bytes) {
    queue.enqueueWriteBuffer(buffers[name], CL_FALSE, 0, bytes, buffers.staging(name), nullptr,
                             &stream.events(Stage::kUpload).emplace_back());
  };
  std::memcpy(buffers.staging(kTables), tables.words.data(), tables.words.size() * kWord);
  write(kTables, tables.words.size() * kWord);
  if (fresh_pages == 0) return;
  write(kUploads, fresh_pages * kPageBytes);
  run(Stage::kUpload, "place_pages", grid_of(kPageBytes / sizeof(cl_uint4), fresh_pages), kUploads,
      tiles);
}

// Each product turns the first axis from points into pixels and moves it to the back, so
// [z][y][x][component] ends as [component][z][y][x].
void Commands::displace(const FieldGroup& fields, size_t first_slot) {
  const BufferSet& buffers = stream.buffers();
  size_t size = 3 * volume(fields.points);
  BufferName from = kTables;
  for (int axis = 3 - launch.patch().dimensions; axis < 3; ++axis) {
    const size_t points = fields.points[axis];
    const size_t pixels = launch.patch().shape[axis];
    const BufferName to = axis == kZ ? kScratchA : axis == kY ? kScratchB : kPlanesA;
    const size_t first = from == kTables ? fields.values_at : 0;
    stream.events(Stage::kWindow)
        .push_back(MatrixProducts::enqueue(
            queue, {buffers[from], first, points, size / points},
            {buffers[kTables], static_cast<size_t>(fields.weights_at[axis]), points, pixels, true},
            buffers[to], axis == kX ? 3 * launch.pixels() * first_slot : 0, fields.count));
    size = size / points * pixels;
    from = to;
  }
}

void Commands::read_windows(const LaunchTables& tables) {
  size_t slot = 0;
  for (const FieldGroup& fields : tables.fields) {
    displace(fields, slot);
    slot += fields.count;
  }
  const cl::NDRange all = each(launch.pixels());
  if (launch.scenes() < launch.samples())
    run(Stage::kWindow, "read_window", all, tiles, kPlanesA, kResults, kLabels);
  if (launch.scenes() > 0) run(Stage::kWindow, "render_scene", all, kResults, kLabels);
}

cl_int Commands::convolve(cl_int first, std::span<const OpTable> ops) {
  using enum Fourier::Direction;
  constexpr Stage kStage = Stage::kIntensity;
  const Fourier::Size size = launch.fourier_size(ops[0]);
  cl_int count = 1;
  while (count < std::min<int64_t>(size.count, std::ssize(ops)) &&
         as_vec3(ops[count].triple) == size.shape)
    ++count;
  cl::Buffer signal = stream.buffers()[kScratchA];
  cl::Buffer response = stream.buffers()[kScratchB];
  cl::Buffer spare = stream.buffers()[kScratchC];
  const cl::NDRange all = grid_of(volume(size.shape), size.count);
  run(kStage, "pad_for_fourier", all, first, count, kResults, signal, response);
  fourier.enqueue(queue, size, kForward, signal, spare, stream.events(kStage));
  fourier.enqueue(queue, size, kForward, response, spare, stream.events(kStage));
  run(kStage, "multiply_spectra", all, first, signal, response, spare);
  fourier.enqueue(queue, size, kBackward, spare, signal, stream.events(kStage));
  run(kStage, "crop_from_fourier", grid_of(launch.pixels(), count), first, size.count, spare,
      kResults);
  return count;
}

void Commands::add_results() {
  for (size_t t = 0; t < launch.targets.size(); ++t)
    launch.targets[t]->enqueue(*this, launch.results_at(t));
  if (!launch.with_labels) return;
  queue.enqueueCopyBuffer(stream.buffers()[kLabels], stream.buffers()[kResults], 0,
                          launch.labels_at(), launch.sizes()[kLabels], nullptr, &last);
  stream.events(Stage::kDownload).push_back(last);
}

void Commands::apply_intensity(const Schedule& schedule) {
  constexpr Stage kStage = Stage::kIntensity;
  const size_t pixels = launch.pixels();
  for (const Pass& pass : schedule.passes) {
    const auto& [kind, first, count, list_at] = pass;
    switch (kind) {
      case PassKind::kPointwise:
        run(kStage, "apply_pointwise", each(ceil_div<size_t>(pixels, 64) * 16), list_at, kResults);
        break;
      case PassKind::kMean:
        run(kStage, "sum_channel", grid_of(size_t{kSumParts} * kGroupSize, count), first, kResults,
            kLabels, kPlanesA);
        run(kStage, "stretch_contrast", grid_of(ceil_div<size_t>(pixels, 8), count), first,
            kPlanesA, kResults);
        break;
      case PassKind::kRange:
        run(kStage, "probe_range", grid_of(1, count), first, kResults, kPlanesA);
        run(kStage, "stretch_range", grid_of(pixels, count), first, kPlanesA, kResults);
        break;
      case PassKind::kSeparable:
        for (cl_int axis = kX; axis >= 3 - launch.patch().dimensions; --axis) {
          run(kStage, "filter_axis", grid_of(pixels, count), first, axis, kResults,
              axis == kY ? kPlanesA : kPlanesB, axis == kY ? kPlanesB : kPlanesA);
        }
        break;
      case PassKind::kFourier:
        for (cl_int i = first; i < first + count;)
          i += convolve(i, std::span(schedule.ops).subspan(i, first + count - i));
        break;
    }
  }
  if (launch.has_padding_labels()) run(kStage, "ignore_padding", each(pixels), kLabels);
}

}  // namespace starfeed::opencl
