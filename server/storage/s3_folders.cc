#include "server/storage/s3_folders.h"

#include <xxhash.h>

#include <algorithm>
#include <pugixml.hpp>
#include <set>
#include <unordered_map>

#include "kernels/base/mutex.h"
#include "server/common/errors.h"
#include "server/storage/address.h"
#include "server/storage/disk_cache.h"
#include "server/storage/objects.h"
#include "server/storage/requests.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// By a folder's address, without a slash at its end. The names of folders within it have one.
using FolderNames = std::unordered_map<std::string, std::set<std::string>>;

struct KnownFolders {
  Mutex mutex;
  FolderNames whole ABSL_GUARDED_BY(mutex);
  std::set<std::string> long_folders ABSL_GUARDED_BY(mutex);  // Only their first page is known.
  std::map<std::string, uint64_t> trees ABSL_GUARDED_BY(mutex);
};

KnownFolders& known_folders() {
  static auto* const kAll = new KnownFolders;
  return *kAll;
}

std::string without_last_slash(const fs::path& folder) {
  return folder.native().substr(0, folder.native().find_last_not_of('/') + 1);
}

class BucketLister {
 public:
  BucketLister(const fs::path& folder, bool is_deep)
      : folder_(without_last_slash(folder)), is_deep_(is_deep) {
    prefix_ = (folder_ + "/").substr(origin_of(folder_).size() + 1);
    names_[folder_];
  }

  // Returns false if the bucket may not be listed.
  bool read_page() {
    constexpr size_t kMostPageBytes = 64 << 20;
    constexpr int64_t kMostKeys = 1 << 24;
    pugi::xml_document document;
    const auto parses = [&](const HttpReply& reply) {
      // A name may be one space.
      return document.load_buffer(reply.body.data(), reply.body.size(),
                                  pugi::parse_default | pugi::parse_ws_pcdata_single) &&
             !document.child("ListBucketResult").empty();
    };
    const std::string query = fmt::format(
        "{}{}encoding-type=url&list-type=2&prefix={}",
        token_.empty() ? "" : "continuation-token=" + percent_encoded(token_, false) + "&",
        is_deep_ ? "" : "delimiter=%2F&", percent_encoded(prefix_, false));
    const std::optional<HttpReply> reply = send_request(
        {.address = folder_, .most_bytes = kMostPageBytes, .listing = query, .is_intact = parses});
    if (!reply || reply->status != 200) return false;
    const pugi::xml_node page = document.child("ListBucketResult");
    const auto key_in = [&](const pugi::xml_node& node, const char* name) {
      std::string key = node.child_value(name);
      if (std::string_view(page.child_value("EncodingType")) != "url") return key;
      std::ranges::replace(key, '+', ' ');
      return percent_decoded(key);
    };
    for (const pugi::xml_node& each : page.children("CommonPrefixes")) add(key_in(each, "Prefix"));
    for (const pugi::xml_node& each : page.children("Contents")) {
      const std::string key = key_in(each, "Key");
      if (!add(key) || key.ends_with('/')) continue;
      const uint64_t size = each.child("Size").text().as_ullong();
      note_object(origin_of(folder_) + "/" + key, size, each.child_value("ETag"));
      const std::string state = fmt::format("{} {} {} {}", key, size, each.child_value("ETag"),
                                            each.child_value("LastModified"));
      hash += XXH3_64bits(state.data(), state.size());
    }
    has_more = page.child("IsTruncated").text().as_bool();
    token_ = page.child_value("NextContinuationToken");
    if (has_more && (token_.empty() || !tokens_.insert(token_).second || count_ > kMostKeys)) {
      throw DataError("the listing of {} does not end: name a smaller folder, or check the server.",
                      folder_);
    }
    return true;
  }

  void read_all() {
    while (has_more) {
      if (read_page()) continue;
      throw DataError(
          "{} cannot be listed (HTTP 403 AccessDenied): check the AWS keys, and that they have the "
          "right s3:ListBucket.",
          folder_);
    }
    keep();
  }

  void keep() {
    KnownFolders& all = known_folders();
    const MutexLock lock(all.mutex);
    if (has_more) {
      all.long_folders.insert(folder_);
      return;
    }
    all.whole.merge(names_);
    if (is_deep_) all.trees[folder_] = hash;
  }

  bool has_more = true;
  uint64_t hash = 0;

 private:
  // A key with such a part could lead out of the folder.
  bool add(const std::string& key) {
    if (!key.starts_with(prefix_)) {
      throw DataError("the listing of {} has a key from elsewhere: check the server.", folder_);
    }
    ++count_;
    std::string folder = folder_;
    for (size_t start = prefix_.size(); start < key.size();) {
      const size_t end = std::min(key.find('/', start), key.size());
      const std::string name = key.substr(start, end - start);
      if (name.empty() || name == "." || name == "..") return false;
      names_[folder].insert(key.substr(start, end + 1 - start));
      folder.append("/").append(name);
      start = is_deep_ ? end + 1 : key.size();
    }
    return true;
  }

  std::string folder_;
  bool is_deep_;
  std::string prefix_;
  std::string token_;
  std::set<std::string> tokens_;
  int64_t count_ = 0;
  FolderNames names_;
};

std::optional<std::set<std::string>> names_in(const std::string& folder) {
  KnownFolders& all = known_folders();
  const MutexLock lock(all.mutex);
  const auto found = all.whole.find(folder);
  return found == all.whole.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<bool> is_listed_on_s3(const fs::path& address, bool as_folder) {
  const std::string path = without_last_slash(address);
  const size_t bucket_end = origin_of(path).size();
  if (path.size() == bucket_end) return as_folder;
  KnownFolders& all = known_folders();
  const MutexLock lock(all.mutex);
  if (as_folder && all.long_folders.contains(path)) return true;
  if (const auto own = all.whole.find(path); as_folder && own != all.whole.end())
    return !own->second.empty();
  for (size_t end = path.size(), start = 0; end > bucket_end; end = start) {
    start = path.rfind('/', end - 1);
    const auto above = all.whole.find(path.substr(0, start));
    if (above == all.whole.end()) continue;
    const bool is_last = end == path.size();
    const bool has_it = above->second.contains(path.substr(start + 1, end - start - 1) +
                                               (as_folder || !is_last ? "/" : ""));
    return is_last || !has_it ? std::optional(has_it) : std::nullopt;
  }
  return std::nullopt;
}

bool is_s3_folder(const fs::path& address) {
  if (const std::optional<bool> known = is_listed_on_s3(address, true)) return *known;
  BucketLister lister(address, false);
  if (!lister.read_page()) return false;
  lister.keep();
  return is_listed_on_s3(address, true).value_or(false);
}

std::vector<fs::path> list_s3_folder(const fs::path& folder) {
  const std::string path = without_last_slash(folder);
  if (!names_in(path)) BucketLister(path, false).read_all();
  std::set<fs::path> entries;
  for (const std::string& name : names_in(path).value_or(std::set<std::string>()))
    entries.insert(without_last_slash(fs::path(path) / name));
  return {entries.begin(), entries.end()};
}

uint64_t list_s3_tree(const fs::path& folder) {
  const std::string path = without_last_slash(folder);
  const FetchLock listing("tree " + path);
  KnownFolders& all = known_folders();
  if (const MutexLock lock(all.mutex); all.trees.contains(path)) return all.trees[path];
  BucketLister lister(path, true);
  lister.read_all();
  return lister.hash;
}

}  // namespace starfeed
