#include "server/network/announcement.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <map>

#include "server/common/atomic_write.h"
#include "server/common/errors.h"
#include "server/common/file_descriptor.h"
#include "server/common/process_identity.h"
#include "server/network/endpoint.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr uintmax_t kLargestList = 1 << 20;

// Without a comment or the space around it.
std::string entry_in(std::string_view line) {
  return std::string(trimmed(without_bom(line.substr(0, line.find('#')))));
}

bool is_address(const std::string& entry) {
  if (entry.starts_with("unix:")) return entry != "unix:";
  const std::optional<ListenAddress> address = parse_host_and_port(entry);
  return address && address->port > 0 && entry.find_first_of(" \t,/") == std::string::npos &&
         (address->host.find(':') == std::string::npos || address->host.ends_with(']'));
}

// Refuses any other kind of file, so that an announcement cannot spoil one.
std::vector<std::string> lines_of(const fs::path& file) {
  std::error_code error;
  if (!fs::exists(file, error) && !error) return {};
  std::ifstream in;
  if (fs::is_regular_file(file, error) && fs::file_size(file, error) <= kLargestList) in.open(file);
  if (!in.is_open())
    throw ConfigError("{} is no readable list of addresses: name another path.", file.string());
  std::vector<std::string> lines;
  for (std::string line; std::getline(in, line);) {
    lines.push_back(line);
    if (const std::string entry = entry_in(line); !entry.empty() && !is_address(entry)) {
      throw ConfigError("{}:{} is not HOST:PORT or unix:PATH: list one address on each line.",
                        file.string(), lines.size());
    }
  }
  return lines;
}

std::string file_name_for(std::string address) {
  std::ranges::replace_if(
      address, [](char c) { return c == '/' || c == ':'; }, '_');
  return address;
}

fs::path certificate_file(const fs::path& list, const std::string& address) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(list), ignored).parent_path() /
         fmt::format(".{}.pem", file_name_for(address));
}

// Whoever else can write to the folder could announce a daemon of their own, to collect the token.
std::string trusted_certificate(const fs::path& file) {
  const FileDescriptor in(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status {};
  if (fstat(in.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      (status.st_uid != geteuid() && status.st_uid != 0) ||
      (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)
    return "";
  std::string text(std::min<uintmax_t>(status.st_size, kLargestList), '\0');
  text.resize(std::max<ssize_t>(read(in.get(), text.data(), text.size()), 0));
  return text;
}

// Each with its certificate.
std::map<std::string, std::string> entries_under(const fs::path& path) {
  std::vector<fs::path> files;
  std::error_code error;
  if (!fs::is_directory(path, error)) files.push_back(path);
  for (const fs::directory_entry& file : fs::directory_iterator(path, error)) {
    if (!file.path().filename().string().starts_with('.')) files.push_back(file.path());
  }
  std::map<std::string, std::string> entries;
  for (const fs::path& file : files) {
    try {
      for (const std::string& line : lines_of(file)) {
        if (const std::string entry = entry_in(line); !entry.empty())
          entries.emplace(entry, trusted_certificate(certificate_file(file, entry)));
      }
    } catch (const Error& stray) {
      if (file == path) throw;
      spdlog::warn("{}", stray.what());
    }
  }
  return entries;
}

}  // namespace

Announcement::Announcement(fs::path path, std::string address, const std::string& certificate)
    : file_(std::move(path)), address_(std::move(address)) {
  std::error_code ignored;
  owns_file_ = !file_.has_filename() || fs::is_directory(file_, ignored);
  if (owns_file_) file_ /= file_name_for(address_);
  file_ = fs::weakly_canonical(fs::absolute(file_));
  fs::create_directories(file_.parent_path(), ignored);
  publish(certificate);  // First, so that a client that finds the address finds it too.
  try {
    set_listed(true);
  } catch (const Error&) {
    publish("");
    throw;
  }
}

Announcement::~Announcement() {
  try {
    set_listed(false);
    publish("");
  } catch (const std::exception& exception) {
    spdlog::warn("{}", exception.what());
  }
}

void Announcement::publish(const std::string& certificate) const {
  const fs::path file = certificate_file(file_, address_);
  if (certificate.empty()) return static_cast<void>(unlink(file.c_str()));
  const fs::path draft = file.parent_path() / (".starfeed-" + random_id());
  std::error_code error = write_new_file(draft, certificate, 0644);
  if (!error) fs::rename(draft, file, error);
  if (!error) return;
  unlink(draft.c_str());
  throw ConfigError("--announce: cannot write {} ({}): name a path in a writable folder.",
                    file.string(), error.message());
}

void Announcement::set_listed(bool listed) const {
  const auto check = [&](bool succeeded, const char* action, const char* remedy) {
    if (succeeded) return;
    throw ConfigError("--announce: cannot {} {} ({}): {}.", action, file_.string(),
                      system_message(errno), remedy);
  };
  constexpr const char* kWritable = "name a path in a writable folder";
  FileDescriptor lock;
  if (!owns_file_) {
    const fs::path hidden =
        file_.parent_path() / fmt::format(".{}.lock", file_.filename().string());
    lock = FileDescriptor(open(hidden.c_str(), O_CREAT | O_RDWR | O_CLOEXEC | O_NOFOLLOW, 0666));
    check(lock.valid(), "write", kWritable);
    check(lockf(lock.get(), F_LOCK, 0) == 0, "lock", "name a folder, which needs no lock");
  }
  std::string text;
  for (const std::string& line : lines_of(file_)) {
    if (entry_in(line) != address_) text += line + '\n';
  }
  if (listed) text += address_ + '\n';
  if (owns_file_ && text.empty()) return static_cast<void>(unlink(file_.c_str()));

  errno = replace_file(file_, text).value();
  check(errno == 0, "write", kWritable);
}

std::vector<ListedDaemon> find_daemons(const std::vector<std::string>& entries) {
  std::vector<std::pair<std::string, std::string>> names;
  for (const std::string& entry : entries) {
    if (entry.starts_with("file:")) {
      const auto listed = entries_under(entry.substr(5));
      names.insert(names.end(), listed.begin(), listed.end());
    } else if (is_address(entry)) {
      names.emplace_back(entry, "");
    } else {
      throw ConfigError("{} is no address: write HOST:PORT, unix:PATH or file:PATH.", entry);
    }
  }
  std::vector<ListedDaemon> members;
  for (const auto& [name, certificate] : names) {
    std::vector<std::string> addresses;
    if (!name.starts_with("unix:")) addresses = numeric_addresses(*parse_host_and_port(name));
    if (addresses.empty()) addresses.push_back(name);  // gRPC then says what is wrong with it.
    for (const std::string& address : addresses) members.push_back({name, address, certificate});
  }
  return members;
}

}  // namespace starfeed
