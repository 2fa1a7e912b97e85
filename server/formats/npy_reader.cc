// NumPy's format: a Python dict as text, and then the values. An .npz is a zip of such files.
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <functional>
#include <numeric>

#include "server/common/errors.h"
#include "server/formats/readers.h"
#include "server/formats/zip_file.h"
#include "server/storage/input_file.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// Returns whether all of the bytes were there.
using Read = std::function<bool(void* to, size_t bytes)>;

Read reader_of(const fs::path& file) {
  return [in = std::make_shared<std::ifstream>(LocalName(file).c_str(), std::ios::binary)](
             void* to, size_t bytes) {
    return in->read(static_cast<char*>(to), static_cast<std::streamsize>(bytes)).good();
  };
}

std::string read_header(const fs::path& file, const Read& read) {
  char start[8] = {};
  uint32_t length = 0;
  const bool has_start = read(start, sizeof start) && read(&length, start[6] == 1 ? 2 : 4);
  std::string header(std::min(length, 1U << 16), '\0');
  if (!has_start || !read(header.data(), header.size()) || length != header.size()) {
    refuse_damaged(file, "its header is incomplete");
  }
  std::erase(header, ' ');
  std::replace(header.begin(), header.end(), '"', '\'');
  return header;
}

// What follows `key`, up to the letter `end`.
std::string_view entry(const fs::path& file, std::string_view header, std::string_view key,
                       char end) {
  const size_t start = header.find(key);
  const size_t stop = start == std::string::npos ? start : header.find(end, start + key.size());
  if (stop == std::string::npos) refuse_damaged(file, "its header is not NumPy's");
  return header.substr(start + key.size(), stop - start - key.size());
}

bool has_objects(const std::string& header) {
  return header.find("'descr':[") != std::string::npos || header.find("'|O'") != std::string::npos;
}

// `file` is for messages, and `stored_in` is the one on disk.
RawArray read_values(const fs::path& file, const Read& read, const ReadRequest& request,
                     const fs::path& stored_in, double most_ratio) {
  const std::string header = read_header(file, read);
  if (has_objects(header)) {
    throw DataError(
        "{} holds records or Python objects, which are never unpickled: save the array alone. From "
        "Cellpose, save the masks as PNG or TIFF.",
        file.string());
  }
  const NumberType type(file, entry(file, header, "'descr':'", '\''));
  RawArray array{{}, type.values()};
  for (std::string_view rest = entry(file, header, "'shape':(", ')'); !rest.empty();) {
    int size = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
    if (error != std::errc()) refuse_damaged(file, "its shape cannot be read");
    array.axes.push_back({Axis::kUnnamed, size});
    rest.remove_prefix(std::min(rest.find_first_not_of("L,", end - rest.data()), rest.size()));
  }
  const bool fortran = header.find("'fortran_order':True") != std::string::npos;
  if (request.first_planes > 0 && array.axes.size() > 2 && !fortran && array.axes[1].size > 4 &&
      array.axes[2].size > 4)
    array.axes[0].size = std::min(array.axes[0].size, request.first_planes);
  if (allocate_values(stored_in, request, array, most_ratio)) {
    Buffer<uint8_t> transposed(fortran ? array.bytes().size() : 0);
    const std::span<uint8_t> stored = fortran ? transposed : array.bytes();
    if (!read(stored.data(), stored.size())) refuse_damaged(file, "values are missing");
    const Index shape = shape_of(array);
    Index order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (fortran)
      copy_block({stored.data(), strides_of(shape, order)}, part_of(array, {}), shape, type.bytes);
  }
  type.finish(array);
  return array;
}

RawArray read_entry(const fs::path& file, const ZipFile& archive, const zip_stat_t& entry,
                    const ReadRequest& request) {
  constexpr double kMostRatio = 1100;
  const ZipFile::Entry in = archive.open(entry);
  const fs::path name =
      fmt::format("{}:/{:.200}", file.string(), fs::path(entry.name).stem().string());
  RawArray array = read_values(
      name, [&](void* to, size_t bytes) { return ZipFile::read(in, to, bytes); }, request, file,
      kMostRatio);
  if (request.with_values && request.first_planes == 0 && !ZipFile::ends_here(in))
    refuse_damaged(name, "its checksum is wrong");
  return array;
}

}  // namespace

bool npy_has_objects(const fs::path& file) {
  return has_objects(read_header(file, reader_of(file)));
}

RawArray read_npy(const fs::path& file, const ReadRequest& request) {
  return read_values(file, reader_of(file), request, file, 1);
}

std::vector<std::string> npz_arrays(const fs::path& file) {
  const ZipFile archive(file);
  if (!archive.is_open()) refuse_damaged(file, "it does not open as a zip archive");
  std::vector<std::string> names;
  for (const zip_stat_t& entry : archive.entries()) {
    try {
      read_entry(file, archive, entry, {.with_values = false});
      names.push_back(fs::path("/") / fs::path(entry.name).replace_extension());
    } catch (const DataError&) {
      continue;  // Names, pickles and lists of numbers often lie beside the images.
    }
  }
  return names;
}

RawArray read_npz(const Location& location, const ReadRequest& request) {
  const fs::path& file = location.container;
  std::string wanted = location.inside;
  if (const auto names = wanted.empty() ? npz_arrays(file) : std::vector<std::string>();
      names.size() == 1)
    wanted = names[0];
  wanted.erase(0, wanted.find_first_not_of(":/"));
  const ZipFile archive(file);
  for (const zip_stat_t& entry : archive.entries()) {
    if (entry.name == wanted + ".npy") return read_entry(file, archive, entry, request);
  }
  const std::vector<std::string> names = npz_arrays(file);
  if (names.empty()) throw DataError("{} holds no image: remove it.", file.string());
  throw DataError("{} holds the arrays {:.200}: name one of them, as in {}:{:.80}.", file.string(),
                  fmt::format("{}", fmt::join(names, ", ")), file.filename().string(), names[0]);
}

}  // namespace starfeed
