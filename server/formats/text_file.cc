#include "server/formats/text_file.h"

#include <iconv.h>

#include "server/formats/gzip_file.h"

namespace starfeed {
namespace {

std::string from_utf16(const std::string& file, std::string bytes) {
  std::string text(2 * bytes.size(), '\0');
  char* from = bytes.data();
  char* to = text.data();
  size_t left = bytes.size();
  size_t room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &from, &left, &to, &room);
    iconv_close(converter);
  }
  if (left > 0) throw DataError("{} cannot be read as UTF-16: save it as UTF-8.", file);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

std::string read_small_file(const std::filesystem::path& file) {
  constexpr size_t kMaxBytes = size_t{1} << 30;
  GzipFile in(file);
  // Counting first takes no memory for a file that is refused.
  size_t size = in.most_ratio() == 1 ? in.stored_bytes() : 0;
  std::string bytes(1 << 16, '\0');
  for (size_t count = size == 0 ? 1 : 0; count > 0 && size <= kMaxBytes; size += count)
    count = in.read_some(bytes.data(), bytes.size());
  if (size > kMaxBytes) {
    throw DataError("{} holds over {}: check that it is the right file, or split it.",
                    file.string(), format_bytes(kMaxBytes));
  }
  bytes.resize(size);
  in.read_at(0, {reinterpret_cast<uint8_t*>(bytes.data()), size});
  return bytes;
}

std::string decode_text(const std::string& file, std::string bytes) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF"))
    return from_utf16(file, std::move(bytes));
  bytes.erase(0, bytes.size() - without_bom(bytes).size());
  return bytes;
}

}  // namespace starfeed
