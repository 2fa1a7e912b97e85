// See pipe.h. The process ends after one data set, so it closes nothing.
#include <blosc.h>
#include <hdf5.h>
#include <lzf.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "server/formats/hdf5_helper/matlab.h"

namespace starfeed::hdf5 {
namespace {

constexpr H5Z_filter_t kLzf = 32000;
constexpr H5Z_filter_t kBlosc = 32001;

template <class Status>
Status checked(Status status) {
  if (status < 0) refuse("is damaged, cut short or not HDF5: copy or export it again.");
  return status;
}

// Whether a filter before the compression, such as a checksum, has changed the chunks' size.
bool size_varies = false;

// Both filters keep a chunk's size in one of their parameters. HDF5 1.10 accepts a short chunk.
template <size_t kSizeAt, int kFilter>
size_t decompress(unsigned /*flags*/, size_t count, const unsigned* parameters, size_t bytes,
                  size_t* room, void** buffer) {
  if (count <= kSizeAt) return 0;
  const size_t most = size_t{parameters[kSizeAt]} + (size_varies ? 1024 : 0);
  void* out = std::calloc(most, 1);
  if (out == nullptr) return 0;
  size_t claimed = 0;
  int64_t size = 0;
  if (kFilter == kLzf) {
    size = lzf_decompress(*buffer, bytes, out, most);
  } else if (blosc_cbuffer_validate(*buffer, bytes, &claimed) == 0) {
    size = blosc_decompress_ctx(*buffer, out, most, 1);
  }
  std::swap(*buffer, out);
  std::free(out);
  *room = most;
  return size > 0 && (size_varies || static_cast<size_t>(size) == most) ? size : 0;
}

void register_filters() {
  static const H5Z_class2_t kFilters[] = {
      {H5Z_CLASS_T_VERS, kLzf, 0, 1, "lzf", nullptr, nullptr, decompress<2, kLzf>},
      {H5Z_CLASS_T_VERS, kBlosc, 0, 1, "blosc", nullptr, nullptr, decompress<3, kBlosc>}};
  for (const H5Z_class2_t& filter : kFilters) H5Zregister(&filter);
}

std::vector<std::string> list_data_sets(hid_t file) {
  std::vector<std::string> names;
  H5Lvisit(
      file, H5_INDEX_NAME, H5_ITER_INC,
      [](hid_t root, const char* name, const H5L_info_t* link, void* to) -> herr_t {
        const hid_t data = link->type == H5L_TYPE_HARD ? H5Dopen2(root, name, H5P_DEFAULT) : -1;
        auto& found = *static_cast<std::vector<std::string>*>(to);
        if (H5Sget_simple_extent_ndims(H5Dget_space(data)) >= 2)
          found.push_back(std::string("/") + name);
        return found.size() < 20 ? 0 : 1;
      },
      &names);
  return names;
}

std::string joined(const std::vector<std::string>& names, const char* separator) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : separator) + name;
  return text;
}

hid_t open_data_set(hid_t file, const std::string& name) {
  const hid_t data = name.empty() ? -1 : H5Dopen2(file, name.c_str(), H5P_DEFAULT);
  if (data >= 0) return data;
  const std::vector<std::string> names = list_data_sets(file);
  if (name.empty() && names.size() == 1)
    return checked(H5Dopen2(file, names[0].c_str(), H5P_DEFAULT));
  if (names.empty())
    refuse(
        "has no data set with two or more axes that this version of HDF5 can open: check the file, "
        "or save it without libver='latest'.");
  refuse(std::string(name.empty() ? "holds several data sets" : "is not a data set in that file") +
         ": name one after a colon, as in a.h5:" + names[0] + ". It has " + joined(names, ", ") +
         ".");
}

// The strings of an attribute, joined; an empty one counts as "?".
std::string text_attribute(hid_t data, const char* name) {
  const hid_t attribute = H5Aopen(data, name, H5P_DEFAULT);
  const hid_t type = H5Aget_type(attribute);
  const hssize_t count = H5Sget_simple_extent_npoints(H5Aget_space(attribute));
  const size_t size = H5Tget_size(type);
  if (H5Tget_class(type) != H5T_STRING || count < 1 || count > kMaxAxes || size > 1024) return "";
  const bool by_pointer = H5Tis_variable_str(type) > 0;
  std::vector<char*> pointers(count);
  std::string bytes(count * size, '\0');
  if (H5Aread(attribute, type, by_pointer ? static_cast<void*>(pointers.data()) : bytes.data()) < 0)
    return "";
  std::string text;
  for (hssize_t i = 0; i < count; ++i) {
    std::string item =
        by_pointer ? (pointers[i] != nullptr ? pointers[i] : "") : bytes.substr(i * size, size);
    item.resize(std::min(item.find('\0'), item.size()));
    text += count == 1 || item.size() == 1        ? item
            : item == "channel" || item == "time" ? item.substr(0, 1)
                                                  : "?";
  }
  return text;
}

void describe_axes(hid_t data, Header& header) {
  std::string tagged;  // By ilastik.
  const std::string tags = text_attribute(data, "axistags");
  for (size_t at = 0; (at = tags.find("\"key\": \"", at)) != std::string::npos;)
    tagged += tags[at += 8];
  for (const std::string& names :
       {tagged, text_attribute(data, "axes"), text_attribute(data, "DIMENSION_LABELS")}) {
    if (std::ssize(names) == header.axes && names.find_first_not_of('?') != std::string::npos) {
      names.copy(header.names, names.size());
    }
  }
  const hid_t sizes = H5Aopen(data, "element_size_um", H5P_DEFAULT);
  const hssize_t count = H5Sget_simple_extent_npoints(H5Aget_space(sizes));
  if (count == 2 || count == 3) H5Aread(sizes, H5T_NATIVE_DOUBLE, header.voxel_size + 3 - count);
}

// Returns the type to read it as.
hid_t describe_type(hid_t data, Header& header) {
  const hid_t stored = checked(H5Dget_type(data));
  const H5T_class_t kind = H5Tget_class(stored);
  if (kind != H5T_INTEGER && kind != H5T_FLOAT && kind != H5T_ENUM) {
    refuse("does not hold plain numbers: save it again as integers or floats.");
  }
  const hid_t wide = H5Tget_size(stored) > 4 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
  const hid_t native =
      kind == H5T_FLOAT ? wide : checked(H5Tget_native_type(stored, H5T_DIR_ASCEND));
  header.type[0] = '<';
  header.type[1] = kind == H5T_FLOAT ? 'f' : H5Tget_sign(native) == H5T_SGN_NONE ? 'u' : 'i';
  header.type[2] = static_cast<char>('0' + H5Tget_size(native));
  return native;
}

void check_storage(hid_t properties) {
  if (H5Pget_layout(properties) == H5D_VIRTUAL) {
    refuse("is a virtual data set, whose missing parts would read as 0: save it as a plain one.");
  }
  if (H5Pget_external_count(properties) > 0) {
    refuse(
        "keeps its values in other files, whose missing parts would read as 0: save it as a plain "
        "one.");
  }
  bool resized = false;
  for (int i = 0; i < H5Pget_nfilters(properties); ++i) {
    size_t count = 0;
    const H5Z_filter_t filter =
        H5Pget_filter2(properties, i, nullptr, &count, nullptr, 0, nullptr, nullptr);
    if (H5Zfilter_avail(filter) <= 0) {
      refuse("needs the HDF5 filter " + std::to_string(filter) +
             ": save it again with gzip, LZF or Blosc.");
    }
    if (filter == kLzf || filter == kBlosc) size_varies = resized;
    resized = resized || filter != H5Z_FILTER_SHUFFLE;
  }
}

// Blocks are whole chunks, and grow from the last axis to a few MB.
void send_values(hid_t data, hid_t type, const Header& header) {
  constexpr hsize_t kValuesPerBlock = 1 << 20;
  const int axes = header.axes;
  std::vector<hsize_t> step(axes, 1);
  H5Pget_chunk(H5Dget_create_plist(data), axes, step.data());
  hsize_t values = 1;
  for (const hsize_t size : step) values *= size;
  for (int i = axes - 1; i >= 0; --i) {
    const hsize_t times =
        std::clamp<hsize_t>(kValuesPerBlock / values, 1, (header.shape[i] + step[i] - 1) / step[i]);
    step[i] *= times;
    values *= times;
  }
  std::vector<char> buffer;
  std::vector<hsize_t> corner(axes, 0);
  std::vector<hsize_t> shape(axes);
  const hid_t space = H5Dget_space(data);
  for (int axis = 0; axis >= 0;) {
    Block block{};
    size_t bytes = H5Tget_size(type);
    for (int i = 0; i < axes; ++i) {
      bytes *= shape[i] = std::min(step[i], header.shape[i] - corner[i]);
      block.corner[i] = static_cast<int64_t>(corner[i]);
      block.shape[i] = static_cast<int64_t>(shape[i]);
    }
    buffer.assign(bytes, 0);
    const hid_t memory = H5Screate_simple(axes, shape.data(), nullptr);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, corner.data(), nullptr, shape.data(), nullptr);
    if (H5Dread(data, type, memory, space, H5P_DEFAULT, buffer.data()) < 0) std::_Exit(1);
    H5Sclose(memory);
    send(&block, sizeof block);
    send(buffer.data(), bytes);
    for (axis = axes - 1;
         axis >= 0 && (corner[axis] += step[axis]) >= static_cast<hsize_t>(header.shape[axis]);
         --axis) {
      corner[axis] = 0;
    }
  }
}

void run(const char* path, const std::string& name, const std::string& what) {
  // A damaged size must not take the host's memory, and a crash must leave no core.
  for (const auto& [resource, bytes] :
       {std::pair(RLIMIT_DATA, rlim_t{8} << 30), std::pair(RLIMIT_CORE, rlim_t{0})}) {
    const rlimit limit{bytes, bytes};
    setrlimit(resource, &limit);
  }
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);  // Many cluster file systems have no locks.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  register_filters();
  if (what.starts_with("matlab_")) return send_matlab(path, name, what == "matlab_values");
  const hid_t file = checked(H5Fopen(path, H5F_ACC_RDONLY, H5P_DEFAULT));
  if (what == "list") refuse(joined(list_data_sets(file), "\n"));

  const hid_t data = open_data_set(file, name);
  Header header{};
  const hid_t space = checked(H5Dget_space(data));
  header.axes = checked(H5Sget_simple_extent_ndims(space));
  hsize_t shape[H5S_MAX_RANK] = {};
  checked(header.axes > kMaxAxes ? -1 : H5Sget_simple_extent_dims(space, shape, nullptr));
  std::copy_n(shape, header.axes, header.shape);
  const hid_t type = describe_type(data, header);
  describe_axes(data, header);
  check_storage(checked(H5Dget_create_plist(data)));
  send(&header, sizeof header);
  if (what == "values") send_values(data, type, header);
}

}  // namespace
}  // namespace starfeed::hdf5

int main(int argc, char** argv) {
  try {
    if (argc == 4) starfeed::hdf5::run(argv[1], argv[2], argv[3]);
  } catch (const std::exception&) {
    std::_Exit(1);
  }
  std::_Exit(argc == 4 ? 0 : 2);
}
