#include "server/storage/address.h"

#include <absl/strings/ascii.h>
#include <re2/re2.h>

#include <map>

#include "kernels/base/mutex.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// An address as it was written, since a signature covers its exact spelling.
struct Spelling {
  std::string start;
  std::string query;  // With its "?".
};

struct Spellings {
  Mutex mutex;
  std::map<std::string, Spelling, std::less<>> by_path ABSL_GUARDED_BY(mutex);
};

Spellings& spellings() {
  static auto* const kAll = new Spellings;
  return *kAll;
}

}  // namespace

bool is_on_s3(const fs::path& path) { return path.native().starts_with("s3://"); }

bool is_remote(const fs::path& path) {
  const std::string& text = path.native();
  return is_on_s3(path) || text.starts_with("https://") || text.starts_with("http://");
}

std::string path_from_text(const std::string& text) {
  static const RE2 kAddress(R"((?is)(s3|https?)://([^/?#]*@)?([^/?#]*)(.*))", RE2::Latin1);
  static const RE2 kRest(R"((?s)([^?#]*?)/*(\?[^#]*)?(?:#.*)?)", RE2::Latin1);
  static const RE2 kHost(R"((?:[\w.-]+|\[[\w:.]+\])(?::\d+)?)");
  static const RE2 kContainer(R"((?is)(.*?\.zarr|.*?\.h5|.*?\.hdf5?|.*?\.npz|.*?\.mat)[:/].*)",
                              RE2::Latin1);
  std::string scheme;
  std::string user;
  std::string host;
  std::string rest;
  if (!RE2::FullMatch(text, kAddress, &scheme, &user, &host, &rest)) {
    // Taken for a path, it would be shown whole.
    static const RE2 kOther(R"((?i)^([a-z][a-z0-9+]{1,15}://|https?:/|s3:/))", RE2::Latin1);
    if (!RE2::PartialMatch(text, kOther, &scheme)) return text;
    throw DataError("addresses that start with {} are not read: use s3://, https:// or http://.",
                    scheme);
  }
  scheme = lower_case(scheme) + "://";
  if (!RE2::FullMatch(host, kHost) || (scheme == "s3://" && !user.empty())) {
    throw DataError(
        "an address has no plain host or bucket after {}: write it as in s3://bucket/folder or "
        "https://example.org/cells.zarr. In a password, write / as %2F, ? as %3F and # as %23.",
        scheme);
  }
  if (scheme == "s3://") return scheme + host + rest;
  std::string written;
  std::string query;
  RE2::FullMatch(rest, kRest, &written, &query);
  RE2::GlobalReplace(&written, " ", "%20");
  std::string path = scheme + host + percent_decoded(written);
  Spellings& all = spellings();
  const MutexLock lock(all.mutex);
  // A manifest's rows need the password of its server.
  std::string server = scheme + user + host;
  if (!user.empty()) {
    all.by_path.try_emplace(scheme + host, Spelling{server, ""});
  } else if (const auto earlier = all.by_path.find(server); earlier != all.by_path.end()) {
    server = earlier->second.start;
  }
  const Spelling spelling{server + written, query};
  const auto known = all.by_path.try_emplace(path, spelling).first;
  if (!query.empty() && known->second.query.empty()) known->second = spelling;
  if (!query.empty() && known->second.query != query) {
    throw DataError(
        "{} is given with two different queries, and files are told apart by their paths: give "
        "each file a path of its own, or download them.",
        path);
  }
  // The file or the store around an array needs them too.
  if (std::string container; RE2::FullMatch(written, kContainer, &container)) {
    all.by_path.try_emplace(scheme + host + percent_decoded(container),
                            Spelling{server + container, query});
  }
  return path;
}

fs::path absolute_path(const fs::path& path) {
  std::error_code no_working_folder;
  return is_remote(path) ? path : fs::absolute(path, no_working_folder);
}

fs::path normal_path(const fs::path& path) {
  if (!is_remote(path)) return absolute_path(path).lexically_normal();
  const std::string origin = origin_of(path);
  return origin + fs::path(path.native().substr(origin.size())).lexically_normal().native();
}

std::string origin_of(const std::string& address) {
  return address.substr(0, address.find_first_of("/?#", address.find("://") + 3));
}

std::string url_of(const fs::path& address) {
  const std::string_view path = address.native();
  const std::string origin = origin_of(address);
  Spellings& all = spellings();
  const MutexLock lock(all.mutex);
  for (size_t end = path.size(); end >= origin.size(); end = path.rfind('/', end - 1)) {
    if (const auto found = all.by_path.find(path.substr(0, end)); found != all.by_path.end())
      return found->second.start + percent_encoded(path.substr(end), true) + found->second.query;
  }
  return origin + percent_encoded(path.substr(origin.size()), true);
}

std::string query_of(const std::string& url) {
  const size_t mark = url.find('?');
  return mark == std::string::npos ? "" : url.substr(mark + 1);
}

std::string redirected_url(const std::string& from, std::string to) {
  static const RE2 kUser("//.*@", RE2::Latin1);
  const std::string origin = origin_of(from);
  std::string without_user = origin;
  RE2::Replace(&without_user, kUser, "//");
  if (origin_of(to) == without_user) to.replace(0, without_user.size(), origin);
  const std::string query = query_of(from);
  const size_t copy = to.find(query, to.find('?'));
  if (copy != std::string::npos && origin_of(to) != origin) to.erase(copy, query.size());
  return to;
}

std::string path_as_text(const fs::path& path) {
  if (!is_remote(path) || is_on_s3(path)) return path;
  const std::string url = url_of(path);
  return origin_of(path) + url.substr(0, url.find('?')).substr(origin_of(url).size());
}

std::string path_with_secrets(const fs::path& path) {
  return is_remote(path) && !is_on_s3(path) ? url_of(path) : path.string();
}

std::string percent_encoded(std::string_view text, bool keeps_slashes) {
  const std::string_view kept = keeps_slashes ? "-._~/" : "-._~";
  std::string result;
  for (const char letter : text) {
    const bool is_kept = absl::ascii_isalnum(letter) || kept.find(letter) != std::string::npos;
    result += is_kept ? std::string(1, letter) : fmt::format("%{:02X}", uint8_t(letter));
  }
  return result;
}

std::string percent_decoded(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool has_code = text[i] == '%' && i + 2 < text.size();
    const auto code = has_code ? parse_number<uint8_t>(text.substr(i + 1, 2), 16) : std::nullopt;
    result += code ? static_cast<char>(*code) : text[i];
    if (code) i += 2;
  }
  return result;
}

}  // namespace starfeed
