// NumPy's format: a Python dict as text, and then the values.
#include <algorithm>
#include <charconv>
#include <fstream>
#include <numeric>

#include "server/common/errors.h"
#include "server/formats/readers.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

std::string read_header(const fs::path& file, std::ifstream& in) {
  char start[8] = {};
  uint32_t length = 0;
  in.read(start, sizeof start);
  in.read(reinterpret_cast<char*>(&length), start[6] == 1 ? 2 : 4);
  std::string header(std::min(length, 1U << 16), '\0');
  if (!in.read(header.data(), std::ssize(header)) || length != header.size()) {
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

}  // namespace

bool npy_has_objects(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  return has_objects(read_header(file, in));
}

RawArray read_npy(const fs::path& file, const ReadRequest& request) {
  std::ifstream in(file, std::ios::binary);
  const std::string header = read_header(file, in);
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
  if (allocate_values(file, request, array, 1)) {
    const bool fortran = header.find("'fortran_order':True") != std::string::npos;
    Buffer<uint8_t> transposed(fortran ? array.bytes().size() : 0);
    const std::span<uint8_t> stored = fortran ? transposed : array.bytes();
    if (!in.read(reinterpret_cast<char*>(stored.data()), std::ssize(stored))) {
      refuse_damaged(file, "values are missing");
    }
    const Index shape = shape_of(array);
    Index order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (fortran)
      copy_block({stored.data(), strides_of(shape, order)}, part_of(array, {}), shape, type.bytes);
  }
  type.finish(array);
  return array;
}

}  // namespace starfeed
