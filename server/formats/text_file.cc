#include "server/formats/text_file.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>
#include <utf8.h>

#include <cstring>

#include "server/formats/gzip_file.h"

namespace starfeed {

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

std::string decode_text(const std::string& file, std::string bytes) try {
  const bool is_big_endian = bytes.starts_with("\xFE\xFF");
  if (!is_big_endian && !bytes.starts_with("\xFF\xFE")) {
    bytes.erase(0, bytes.size() - without_bom(bytes).size());
    return bytes;
  }
  if (bytes.size() % 2 != 0) throw utf8::not_enough_room();
  std::u16string units(bytes.size() / 2, 0);
  std::memcpy(units.data(), bytes.data(), bytes.size());
  if (is_big_endian) swab(bytes.data(), units.data(), std::ssize(bytes));
  return utf8::utf16to8(std::u16string_view(units).substr(1));
} catch (const utf8::exception&) {
  throw DataError("{} cannot be read as UTF-16: save it as UTF-8.", file);
}

std::string read_text_file(const std::filesystem::path& file) {
  std::string text = decode_text(file, read_small_file(file));
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}}, &text);
  return text;
}

}  // namespace starfeed
