#include "server/formats/readers.h"

#include <algorithm>
#include <limits>

#include "server/common/errors.h"
#include "server/formats/orientation.h"
#include "server/storage/input_file.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

template <class T>
void drop_alpha_if_opaque(std::vector<Axis>& axes, Buffer<T>& values) {
  const auto samples = std::ranges::find(axes, Axis::kSamples, &Axis::name);
  if (samples == axes.end() || samples->size < 2) return;
  size_t alpha = 1;  // The length of a stretch of alpha values, which comes once in each period.
  for (auto axis = samples + 1; axis != axes.end(); ++axis) alpha *= axis->size;
  const size_t period = alpha * samples->size;
  const T opaque = std::is_integral_v<T> ? std::numeric_limits<T>::max() : T{1};
  for (size_t end = period; end <= values.size(); end += period) {
    const T* last = values.data() + end;
    if (!std::all_of(last - alpha, last, [&](T value) { return value == opaque; })) return;
  }
  size_t kept = 0;
  for (size_t start = 0; start < values.size(); start += period) {
    for (size_t i = 0; i < period - alpha; ++i) values[kept++] = values[start + i];
  }
  values.resize(kept);
  values.shrink_to_fit();
  --samples->size;
}

bool has_extension(const fs::path& path, std::initializer_list<std::string_view> extensions) {
  return std::ranges::count(extensions, lower_case(path.extension().string())) > 0;
}

bool is_hdf5_name(const fs::path& path) {
  return has_extension(path, {".h5", ".hdf5", ".hdf", ".mat"});
}

bool is_npz_name(const fs::path& path) { return has_extension(path, {".npz"}); }

bool has_named_arrays(const fs::path& path) { return is_hdf5_name(path) || is_npz_name(path); }

fs::path unzipped(const fs::path& path) {
  return has_extension(path, {".gz"}) ? path.stem() : path;
}

bool is_nifti_name(const fs::path& path) { return has_extension(unzipped(path), {".nii"}); }

bool is_mrc_name(const fs::path& path) {
  return has_extension(unzipped(path), {".mrc", ".mrcs", ".rec", ".map"});
}

RawArray read_by_content(const fs::path& path, const ReadRequest& request) {
  const Location location(path);
  const fs::path& file = has_named_arrays(location.container) ? location.container : path;
  if (is_folder(file)) return read_zarr(path, request);
  if (!is_file(file)) {
    std::error_code error = std::make_error_code(std::errc::no_such_file_or_directory);
    const bool is_other = !is_remote(file) && fs::exists(fs::status(file, error));
    throw DataError("{} cannot be read ({}): restore the file, or remove the link to it.",
                    file.string(), is_other ? "not a regular file" : error.message());
  }
  InputFile in(file);
  // These two start with numbers, which could pass for another format's mark.
  if (is_nifti_name(file)) return read_nifti(file, request);
  if (is_mrc_name(file)) return read_mrc(file, request);
  if (is_matlab_name(file)) return read_hdf5(location, request);
  if (is_npz_name(file)) return read_npz(location, request);
  std::string magic(4, '\0');
  const size_t count = in.read(0, magic.data(), magic.size());
  if (magic == "\x89PNG") return read_png(file, request);
  if (magic.starts_with("II") || magic.starts_with("MM")) return read_tiff(file, request);
  if (magic.starts_with("\xFF\xD8\xFF")) return read_jpeg(file, request);
  if (magic.starts_with("BM")) return read_bmp(file, request);
  if (magic == "\x93NUM") return read_npy(file, request);
  if (magic == "\x89HDF" || (is_hdf5_name(file) && count == magic.size()))
    return read_hdf5(location, request);
  throw DataError(
      "{} is {} a TIFF, PNG, JPEG, BMP, NumPy or HDF5 file: save it again as one of them, or "
      "remove it.",
      file.string(), count == 0 ? "empty, and so not" : "not");
}

}  // namespace

Location::Location(const std::string& path) : container(path) {
  for (size_t end = 0; (end = path.find_first_of(":/", end + 1)) != std::string::npos;) {
    const fs::path start = path.substr(0, end);
    if (path[end] == ':' ? has_named_arrays(start) : has_extension(start, {".zarr"})) {
      container = start;
      inside = path.substr(end);
      return;
    }
  }
}

bool is_array_name(const fs::path& path) {
  return (is_hdf5_name(path) && !is_matlab_name(path)) || is_rare_format(path) ||
         has_extension(path, {".tif", ".tiff", ".btf", ".tf2", ".tf8", ".png", ".jpg", ".jpeg",
                              ".npy", ".zarr"});
}

bool is_rare_format(const fs::path& path) {
  return has_extension(path, {".svs", ".bmp", ".npz"}) || is_nifti_name(path) || is_mrc_name(path);
}

bool is_matlab_name(const fs::path& path) { return has_extension(path, {".mat"}); }

std::vector<std::string> arrays_in(const fs::path& file) {
  return is_npz_name(file) ? npz_arrays(file) : hdf5_data_sets(file);
}

RawArray read_array(const fs::path& path, const ReadRequest& request) {
  RawArray array = read_by_content(path, request);
  if (array.last_sample_is_alpha && request.with_values) {
    std::visit([&](auto& values) { drop_alpha_if_opaque(array.axes, values); }, array.values);
  }
  if (request.as_shown) turn_as_shown(array);
  for (double& size : array.voxel_size) size = size > 1e-9 && size < 1e9 ? size : 0;
  return array;
}

std::vector<RawArray> read_windows(const std::function<RawArray(const ReadRequest&)>& read,
                                   ReadRequest request, std::span<const Window> windows) {
  std::vector<RawArray> parts;
  std::optional<RawArray> whole;  // Of a format that cannot give less.
  for (const Window& window : windows) {
    request.window = window;
    if (!whole) whole = read(request);
    RawArray& part = parts.emplace_back(
        RawArray{whole->axes, {}, whole->last_sample_is_alpha, whole->is_lossy, whole->voxel_size});
    for (const AxisRange& range : window) part.axes.at(range.axis).size = range.size;
    if (part.axes == whole->axes) {
      part = *std::exchange(whole, std::nullopt);
      continue;
    }
    part.axes = whole->axes;
    const Index corner = narrow_to(window, part);
    const auto count = static_cast<size_t>(part.value_count());
    std::visit([&]<class T>(const T& /*all*/) { part.values = T(count); }, whole->values);
    copy_block(part_of(*whole, corner), part_of(part, {}), shape_of(part), part.value_bytes());
  }
  return parts;
}

}  // namespace starfeed
