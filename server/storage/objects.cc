#include "server/storage/objects.h"

#include <re2/re2.h>

#include <unordered_map>

#include "kernels/base/mutex.h"
#include "server/common/errors.h"
#include "server/common/process_identity.h"
#include "server/storage/disk_cache.h"
#include "server/storage/options.h"
#include "server/storage/requests.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;
using Found = std::optional<ObjectInfo>;

struct KnownObjects {
  Mutex mutex;
  std::unordered_map<std::string, Found> by_address ABSL_GUARDED_BY(mutex);
};

KnownObjects& known_objects() {
  static auto* const kAll = new KnownObjects;
  return *kAll;
}

std::optional<Found> known_object(const fs::path& address) {
  KnownObjects& all = known_objects();
  const MutexLock lock(all.mutex);
  const auto found = all.by_address.find(address);
  if (found == all.by_address.end()) return std::nullopt;
  return std::make_optional<Found>(found->second);
}

[[noreturn]] void refuse_changed_object(const fs::path& address) {
  throw DataError("{} changed or vanished while it was in use: start again.", address.string());
}

// Listings and replies differ in its quotes, and proxies weaken it.
std::string plain_etag(std::string etag) {
  std::erase(etag, '"');
  return etag.starts_with("W/") ? etag.substr(2) : etag;
}

struct ContentRange {
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t size = 0;
};

std::optional<ContentRange> content_range(const HttpReply& reply) {
  static const RE2 kRange(R"(bytes (\d+)-(\d+)/(\d+))");
  ContentRange range;
  if (!RE2::FullMatch(reply.header("content-range"), kRange, &range.first, &range.last,
                      &range.size))
    return std::nullopt;
  return range;
}

Found pin(const fs::path& address, const Found& found) {
  KnownObjects& all = known_objects();
  const MutexLock lock(all.mutex);
  Found& known = all.by_address.try_emplace(address, found).first->second;
  if (known.has_value() != found.has_value()) refuse_changed_object(address);
  if (!known || !found) return std::nullopt;
  // The reply that refuses a range of an empty file has no version.
  const bool has_versions =
      !(known->size == 0 && found->size == 0) && !(known->is_version_now && found->is_version_now);
  if ((has_versions && known->version != found->version) ||
      (known->size && found->size && known->size != found->size))
    refuse_changed_object(address);
  known->takes_ranges = known->takes_ranges && found->takes_ranges;
  return known;
}

Found pin_reply(const Request& request, const std::optional<HttpReply>& reply) {
  if (!reply) return pin(request.address, std::nullopt);
  const int64_t start = first_contact_with(request.address);
  // Some servers give the time of the request.
  if (start > 0 && reply->modified > start && reply->modified < reply->date &&
      !known_object(request.address))
    refuse_changed_object(request.address);
  ObjectInfo info{parse_number<uint64_t>(reply->header("content-length")),
                  plain_etag(reply->header("etag")), request.range.empty() || reply->status != 200};
  if (reply->status != 200) info.size = content_range(*reply).value_or(ContentRange()).size;
  info.is_version_now =
      info.version.empty() && reply->date > 0 && reply->modified + 1 >= reply->date;
  if (info.version.empty()) info.version = reply->header("last-modified");
  if (info.version.empty()) info.version = version_of_this_process();
  return pin(request.address, info);
}

// A reply without a stated length is whole for libcurl wherever it ends.
bool is_whole(const fs::path& address, const HttpReply& reply, uint64_t received) {
  const std::optional<Found> known = known_object(address);
  return reply.is_longer || reply.headers.contains("content-length") || !known || !*known ||
         (*known)->size.value_or(received) == received;
}

Request range_request(const fs::path& address, uint64_t first, uint64_t count) {
  return {.address = address,
          .range = fmt::format("{}-{}", first, first + count - 1),
          .most_bytes = count,
          .is_intact = [=](const HttpReply& reply) {
            const std::optional<ContentRange> range = content_range(reply);
            return reply.status != 206 ||
                   (range && range->first == first &&
                    range->last + 1 == std::min(first + count, range->size) &&
                    reply.body.size() == range->last + 1 - first);
          }};
}

Request probe_of(const fs::path& address) { return range_request(address, 0, 1); }

ObjectInfo existing_object(const fs::path& address) {
  const Found found = find_object(address);
  if (!found) throw DataError("{} does not exist: correct the address.", address.string());
  return *found;
}

}  // namespace

std::string full_version(const ObjectInfo& info) {
  return fmt::format("{} {}", info.version, info.size.value_or(0));
}

Found find_object(const fs::path& address) {
  if (const std::optional<Found> known = known_object(address)) return *known;
  const Request request = probe_of(address);
  return pin_reply(request, send_request(request));
}

std::optional<std::string> read_object(const fs::path& address, size_t most_bytes) {
  const std::string key = "whole " + destination_of(address);
  const FetchLock lock(key);
  // What has never been fetched takes one request, and not two.
  if (const FileDescriptor entry = open_cached(key); entry.valid() || known_object(address)) {
    const Found found = find_object(address);
    if (!found) return std::nullopt;
    if (auto bytes = cached_bytes(entry, full_version(*found))) return bytes;
  }
  const Request request{
      .address = address, .most_bytes = most_bytes + 1, .is_intact = [&](const HttpReply& reply) {
        return is_whole(address, reply, reply.body.size());
      }};
  std::optional<HttpReply> reply = send_request(request);
  const Found found = pin_reply(request, reply);
  if (!reply || !found) return std::nullopt;
  if (reply->body.size() <= most_bytes) cache_bytes(key, full_version(*found), reply->body);
  return std::move(reply->body);
}

std::string read_block(const fs::path& address, uint64_t number) {
  const std::string key = fmt::format("block {} {}", number, destination_of(address));
  const std::string version = full_version(existing_object(address));
  const FetchLock lock(key);
  if (auto bytes = cached_bytes(open_cached(key), version)) return std::move(*bytes);
  const Request request = range_request(address, number * kBlockBytes, kBlockBytes);
  std::optional<HttpReply> reply = send_request(request);
  pin_reply(request, reply);
  if (!reply || reply->status != 206) {
    throw DataError("the server does not send parts of {}: download the file.", address.string());
  }
  cache_bytes(key, version, reply->body);
  return std::move(reply->body);
}

FileDescriptor download_object(const fs::path& address) {
  const ObjectInfo info = existing_object(address);
  const std::string key = fmt::format("copy {} {}", full_version(info), destination_of(address));
  const FetchLock lock(key);
  if (FileDescriptor copy = open_cached(key);
      copy.valid() && info.size.value_or(size_of_open(copy)) == size_of_open(copy))
    return copy;
  if (const uint64_t limit = storage_options().cache_limit; info.size > limit - limit / 16) {
    throw DataError(
        "{} has {}, and its format is only read whole: raise cache_limit, or save it as Zarr or "
        "as a tiled TIFF.",
        address.string(), format_bytes(static_cast<double>(info.size.value_or(0))));
  }
  CacheDraft draft(key);
  const Request request{
      .address = address, .file = draft.descriptor(), .is_intact = [&](const HttpReply& reply) {
        return is_whole(address, reply, lseek(draft.descriptor(), 0, SEEK_CUR));
      }};
  pin_reply(request, send_request(request));
  // Libraries open it themselves, so it can have no checksum to show a power cut.
  if (fdatasync(draft.descriptor()) != 0) refuse_disk_cache(errno);
  return draft.publish();
}

void note_object(const fs::path& address, uint64_t size, const std::string& etag) {
  if (const std::string version = plain_etag(etag); !version.empty())
    pin(address, ObjectInfo{size, version});
}

void confirm_object(const fs::path& address, bool exists) {
  const Request request = probe_of(address);
  const std::optional<HttpReply> reply = send_request(request);
  if (reply.has_value() != exists) {
    KnownObjects& all = known_objects();
    const MutexLock lock(all.mutex);
    std::erase_if(all.by_address, [](const auto& entry) { return !entry.second; });
    refuse_changed_object(address);
  }
  pin_reply(request, reply);
}

const std::string& version_of_this_process() {
  static const auto* const kVersion = new std::string(random_id());
  return *kVersion;
}

}  // namespace starfeed
