// The ops that OpenCV computes. It knows only planes, so along Z a volume is one plane whose rows
// are the volume's planes.
#include "kernels/base/cancellation.h"
#include "kernels/cpu/filters.h"
#include "kernels/cpu/opencv.h"
#include "kernels/plan/geometry.h"

namespace starfeed::cpu {
namespace {

constexpr int kMirror = cv::BORDER_REFLECT_101;
const cv::Point kCentre(-1, -1);

cv::Mat plane_of(float* values, const Vec3& shape, int z) {
  prepare_opencv();
  return {shape[kY], shape[kX], CV_32F, values + flat_index(shape, z, 0, 0)};
}

cv::Mat along_z(float* values, const Vec3& shape) {
  return plane_of(values, {1, shape[kZ], shape[kY] * shape[kX]}, 0);
}

void each_plane(const ChannelView& view, int planes, const std::function<void(int)>& body) {
  constexpr int64_t kPixelsPerTask = 1 << 16;
  const int64_t grain = ceil_div(kPixelsPerTask, flat_index(view.shape, 1, 0, 0));
  view.pool.parallel_for(planes, grain, [&](int64_t begin, int64_t end) {
    for (int64_t z = begin; z < end; ++z) body(static_cast<int>(z));
  });
}

// A call of OpenCV cannot be cancelled, so a costly plane is filtered in strips of columns. Each
// reads its neighbours' pixels, and is whole vectors wide, so that the bytes are those of one call.
void in_strips(const ChannelView& view, const cv::Mat& from, const cv::Mat& to, size_t taps,
               const std::function<void(const cv::Mat&, const cv::Mat&)>& filter) {
  constexpr int64_t kProductsPerStrip = 1 << 27;
  const int64_t per_column = from.rows * static_cast<int64_t>(taps);
  const int64_t width = round_up<int64_t>(1 + kProductsPerStrip / per_column, 64);
  const int64_t strips = std::max<int64_t>(from.cols / width, 1);
  view.pool.parallel_for(strips, 1, [&](int64_t i, int64_t end) {
    const cv::Range columns(static_cast<int>(i * width),
                            static_cast<int>(end == strips ? from.cols : end * width));
    filter(from.colRange(columns), to.colRange(columns));
  });
}

// OpenCV correlates, so the kernel is turned round.
void convolve_directly(const DenseKernel& kernel, const ChannelView& view, float* out) {
  std::vector<float> turned(kernel.weights.rbegin(), kernel.weights.rend());
  each_plane(view, view.shape[kZ], [&](int z) {
    in_strips(view, plane_of(view.values, view.shape, z), plane_of(out, view.shape, z),
              turned.size(), [&](const auto& from, const auto& to) {
                cv::filter2D(from, to, -1, plane_of(turned.data(), kernel.shape, 0), kCentre, 0,
                             kMirror);
              });
  });
}

// Multiplies the planes' spectra, and sums along Z directly: kernels are a few planes deep.
void convolve_by_dft(const DenseKernel& kernel, const ChannelView& view, float* out) {
  const Vec3& shape = view.shape;
  const Vec3 radius = kernel.radius();
  const Vec3 padded{1, cv::getOptimalDFTSize(shape[kY] + 2 * radius[kY]),
                    2 * cv::getOptimalDFTSize(ceil_div(shape[kX], 2) + radius[kX])};
  const int planes = shape[kZ] + kernel.shape[kZ];
  float* spectra = view.scratch_of(1, planes * volume(padded));
  std::vector<float> weights = kernel.weights;
  each_plane(view, planes, [&](int z) {
    const bool of_image = z < shape[kZ];
    const cv::Mat from = of_image ? plane_of(view.values, shape, z)
                                  : plane_of(weights.data(), kernel.shape, z - shape[kZ]);
    const int top = of_image ? radius[kY] : 0;
    const int left = of_image ? radius[kX] : 0;
    cv::Mat to = plane_of(spectra, padded, z);
    cv::copyMakeBorder(from, to, top, to.rows - from.rows - top, left, to.cols - from.cols - left,
                       of_image ? kMirror : cv::BORDER_CONSTANT);
    cv::dft(to, to, 0, of_image ? 0 : from.rows);
  });
  each_plane(view, shape[kZ], [&](int z) {
    cv::Mat sum = cv::Mat::zeros(padded[kY], padded[kX], CV_32F);
    cv::Mat product;
    for (int k = 0; k < kernel.shape[kZ]; ++k) {
      throw_if_cancelled();
      cv::mulSpectrums(plane_of(spectra, padded, mirror(z + radius[kZ] - k, shape[kZ])),
                       plane_of(spectra, padded, shape[kZ] + k), product, 0);
      cv::add(sum, product, sum);
    }
    cv::dft(sum, sum, cv::DFT_INVERSE | cv::DFT_SCALE);
    sum({2 * radius[kX], 2 * radius[kY], shape[kX], shape[kY]}).copyTo(plane_of(out, shape, z));
  });
}

void coarsen(const cv::Mat& plane, int rows, int columns) {
  if (rows == plane.rows && columns == plane.cols) return;
  cv::Mat bins;
  cv::resize(plane, bins, {columns, rows}, 0, 0, cv::INTER_AREA);
  cv::resize(bins, plane, plane.size(), 0, 0, cv::INTER_LINEAR);
}

}  // namespace

void apply_filter(const Contrast& op, const ChannelView& view) {
  const cv::Mat values = along_z(view.values, view.shape);
  const cv::Mat counted =
      view.is_image.empty() ? cv::Mat() : cv::Mat(values.size(), CV_8U, view.is_image.data());
  const double mean = cv::mean(values, counted)[0];
  assign(view.values, 0, {op.factor, static_cast<float>(mean * (1 - op.factor))}, view);
}

void apply_filter(const Convolution& op, const ChannelView& view) {
  constexpr size_t kMaxDirectTaps = 49;  // From 50, filter2D takes a DFT in doubles.
  const bool small = op.kernel->shape[kZ] == 1 && op.kernel->weights.size() <= kMaxDirectTaps;
  float* out = view.scratch_of(0, view.size());
  (small ? convolve_directly : convolve_by_dft)(*op.kernel, view, out);
  assign(out, 0, {1, 0}, view);
}

void apply_filter(const Coarsen& op, const ChannelView& view) {
  each_plane(view, view.shape[kZ], [&](int z) {
    coarsen(plane_of(view.values, view.shape, z), op.bins[kY], op.bins[kX]);
  });
  const cv::Mat planes = along_z(view.values, view.shape);
  coarsen(planes, op.bins[kZ], planes.cols);
}

}  // namespace starfeed::cpu
