#include "server/storage/paths.h"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>

#include "kernels/base/cancellation.h"
#include "server/common/errors.h"
#include "server/common/load_threads.h"
#include "server/storage/objects.h"
#include "server/storage/s3_folders.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr int kRequestsAtOnce = 32;

bool is_http_zarr(const fs::path& address) {
  const fs::path path = address.native().substr(origin_of(address).size());
  if (path.extension() == ".zarr") return true;
  const bool is_in_store = path.native().find(".zarr/") != std::string::npos;
  if (path.empty() || (path.has_extension() && !is_in_store)) return false;
  return std::ranges::any_of(std::array{"zarr.json", ".zarray", ".zattrs"},
                             [&](const char* name) { return is_file(address / name); });
}

std::vector<fs::path> matches_on_s3(const std::string& glob) {
  const std::string bucket = origin_of(glob);
  std::vector<fs::path> found{bucket};
  for (const fs::path& part : fs::path(glob.substr(bucket.size())).relative_path()) {
    if (!has_wildcard(part.native()) && part.native().find('\\') == std::string::npos) {
      for (fs::path& path : found) path = part == "." ? path : path / part;
      continue;
    }
    ask_ahead(found, list_s3_folder);
    std::vector<fs::path> inner;
    for (const fs::path& folder : found) {
      std::ranges::copy_if(list_s3_folder(folder), std::back_inserter(inner),
                           [&](const auto& path) {
                             return fnmatch(part.c_str(), path.filename().c_str(), FNM_PERIOD) == 0;
                           });
    }
    found = std::move(inner);
  }
  ask_ahead(found, path_exists);
  std::erase_if(found, std::not_fn(path_exists));
  return found;
}

}  // namespace

bool is_folder(const fs::path& path) {
  if (std::error_code error; !is_remote(path)) return fs::is_directory(path, error);
  return is_on_s3(path) ? is_s3_folder(path) : is_http_zarr(path);
}

bool is_file(const fs::path& path) {
  if (std::error_code error; !is_remote(path)) return fs::is_regular_file(path, error);
  const std::optional<bool> known = is_on_s3(path) ? is_listed_on_s3(path, false) : std::nullopt;
  return known ? *known : find_object(path).has_value();
}

bool path_exists(const fs::path& path) {
  if (std::error_code error; !is_remote(path)) return fs::exists(path, error);
  return is_folder(path) || is_file(path);
}

bool is_present(const fs::path& file) {
  if (is_remote(file)) return is_file(file);
  std::error_code error;
  return fs::symlink_status(file, error).type() != fs::file_type::not_found;
}

void refuse_to_list(const fs::path& address) {
  throw DataError(
      "{} needs a listing, which HTTP cannot give: name one file, list the files in "
      "data.manifest, or use an s3:// address.",
      address.string());
}

std::vector<fs::path> entries_of(const fs::path& folder) {
  if (is_on_s3(folder)) return list_s3_folder(folder);
  if (is_remote(folder)) refuse_to_list(folder);
  std::error_code error;
  std::vector<fs::path> paths;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  if (error) {
    throw DataError("{} cannot be listed ({}): check its permissions.", folder.string(),
                    error.message());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

std::vector<fs::path> matches_of(const fs::path& folder, const fs::path& glob_text) {
  const fs::path whole = fs::path(escaped_for_glob(folder.string())) / glob_text;
  if (is_on_s3(whole)) return matches_on_s3(whole);
  if (is_remote(whole)) refuse_to_list(folder / glob_text);
  glob_t found{};
  // A folder that cannot be read would otherwise just be missing from the data.
  const int status = glob(
      whole.c_str(), GLOB_NOSORT, [](const char*, int error) { return error == EACCES ? 1 : 0; },
      &found);
  std::vector<fs::path> matches(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  if (status == GLOB_ABORTED) {
    throw DataError("{} leads to a folder that cannot be listed: check its permissions.",
                    (folder / glob_text).string());
  }
  std::sort(matches.begin(), matches.end());
  return matches;
}

void learn_files_below(const fs::path& folder) {
  if (is_on_s3(folder)) list_s3_tree(folder);
}

std::string remote_version(const fs::path& address) {
  if (is_folder(address))
    return is_on_s3(address) ? std::to_string(list_s3_tree(address)) : version_of_this_process();
  const std::optional<ObjectInfo> found = find_object(address);
  return found ? full_version(*found) : "";
}

ThreadPool& network_pool() {
  static auto* const kPool = new ThreadPool(kRequestsAtOnce);
  return *kPool;
}

void ask_ahead(std::span<const fs::path> paths, const std::function<void(const fs::path&)>& ask) {
  std::vector<fs::path> remote;
  std::ranges::copy_if(paths, std::back_inserter(remote), is_remote);
  if (!remote.empty())
    read_in_parallel(remote[0], std::ssize(remote), [&](int64_t i) { ask(remote[i]); });
}

void read_in_parallel(const fs::path& path, int64_t count,
                      const std::function<void(int64_t)>& read) {
  const auto read_one = [&](int64_t i, int64_t /*end*/) { read(i); };
  if (!is_remote(path)) return LoadThreads::share(count, 1, read_one);
  network_pool().parallel_for(count, 1, read_one);
}

void fetch_in_background(std::function<void()> fetch) {
  // It ends before libcurl's own exit handlers run, as it starts after the first request.
  static struct Background {
    ~Background() { is_ending = true; }

    std::atomic<bool> is_ending = false;
    ThreadPool pool{kRequestsAtOnce / 2};
  } background;
  background.pool.submit([fetch = std::move(fetch)] {
    const CancellationScope scope(&background.is_ending);
    try {
      fetch();
    } catch (const std::exception&) {
      return;
    }
  });
}

}  // namespace starfeed
