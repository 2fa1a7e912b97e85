// What is at a path, whether that is local or an address. Only for an address do these throw
// DataError: a local path that cannot be looked at counts as missing.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "kernels/base/thread_pool.h"
#include "server/storage/address.h"

namespace starfeed {

// Under HTTP, only a Zarr store is a folder.
bool is_folder(const std::filesystem::path& path);
bool is_file(const std::filesystem::path& path);
bool path_exists(const std::filesystem::path& path);
// For a file whose absence has a meaning. A broken link is present, and so is what is forbidden.
bool is_present(const std::filesystem::path& file);

// Sorted. These two throw DataError for a local folder too.
std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder);
// Of a glob within `folder`, which is not read as a glob itself.
std::vector<std::filesystem::path> matches_of(const std::filesystem::path& folder,
                                              const std::filesystem::path& glob);

// For an HTTP address.
[[noreturn]] void refuse_to_list(const std::filesystem::path& address);

// Lists a whole tree in a few requests where that is possible, so that is_file needs none.
void learn_files_below(const std::filesystem::path& folder);

// It changes whenever a remote file does, or anything in a remote folder.
std::string remote_version(const std::filesystem::path& address);

// Many threads, for work that mostly waits for replies.
ThreadPool& network_pool();

// Does for the remote paths, all at once, what the caller is about to do for one after another. It
// then finds the replies at hand.
void ask_ahead(std::span<const std::filesystem::path> paths,
               const std::function<void(const std::filesystem::path&)>& ask);

// On the network's threads if the path is remote, and otherwise as LoadThreads does.
void read_in_parallel(const std::filesystem::path& path, int64_t count,
                      const std::function<void(int64_t)>& read);

// Its errors are dropped: whoever needs the result meets them again.
void fetch_in_background(std::function<void()> fetch);

}  // namespace starfeed
