#include "server/cache/cache.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <cerrno>
#include <random>

#include "kernels/base/mutex.h"
#include "server/cache/chunks.h"
#include "server/cache/remote_pixels.h"
#include "server/cache/spill.h"
#include "server/common/atomic_write.h"
#include "server/common/file_descriptor.h"
#include "server/formats/readers.h"
#include "server/storage/disk_cache.h"
#include "server/storage/paths.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolder = "data";

uint64_t hash_of(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

std::vector<fs::path> sources_of(const FilePair& files) {
  std::vector paths = files.channel_files.empty() ? std::vector{files.image} : files.channel_files;
  for (const auto& entry : files.plane_masks) paths.push_back(entry.second);
  for (const fs::path& path : {files.mask, files.all_cells, files.outlines_beside}) {
    if (!path.empty()) paths.push_back(path);
  }
  if (files.has_class_image()) paths.push_back(files.classes);
  for (fs::path& path : paths) path = normal_path(path);
  return paths;
}

// It leaves out the files' state, so that a new entry replaces a stale one.
std::string entry_name(const FilePair& files, const Preparation& preparation) {
  const ReadOptions& options = files.options;
  const NormalizeConfig& normalize = options.normalize;
  std::string text = fmt::format(
      "{}\n{} {} {} {} {} {} {} {}\n{} {} {} {} {} {}", files.name, options.axes, options.mask_axes,
      static_cast<int>(options.mask_kind), options.ignore_label.has_value(),
      options.ignore_label.value_or(0), options.nan.value_or(NAN), fmt::join(options.channels, ","),
      files.mask_is_object_folder, normalize.divide_by.value_or(0), normalize.pmin, normalize.pmax,
      normalize.joint, preparation.fill_holes ? int{*preparation.fill_holes} : -1,
      preparation.dimensions);
  text += fmt::format("\n{} {}\n{}\n{}", static_cast<int>(options.colours),
                      static_cast<int>(options.cell_part), fmt::join(options.class_names, "\t"),
                      fmt::join(options.regions, "\t"));
  text += fmt::format("\n{} {} {} {}", static_cast<int>(options.labelled),
                      static_cast<int>(options.orientation), is_class_table(files.classes),
                      fmt::join(options.background, "\t"));
  text += fmt::format("\n{} {}", options.is_nearest, fmt::join(options.mask_channels, ","));
  for (const fs::path& path : sources_of(files)) text += '\n' + path.string();
  for (const ImagePart& part : preparation.parts) {
    text += fmt::format("\n{} {} {} {}", part.frame, format_shape(part.box.lo),
                        format_shape(part.box.hi), format_shape(part.shape));
  }
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// The time of the last change of any kind, which unlike the modification time no copy preserves.
uint64_t stamp_of(const AnnotatedPair& files) {
  // What an outline stands for can depend on the other files too.
  uint64_t stamp = XXH3_64bits(files.uses.data(), files.uses.size() * sizeof(OutlineUse));
  stamp += XXH3_64bits(files.excerpts.data(), files.excerpts.size() * sizeof(Excerpt));
  const auto add = [&](const fs::path& file) {
    struct stat status {};
    stat(file.c_str(), &status);
    stamp += hash_of(fmt::format("{} {} {} {} {} {}", file.string(), status.st_size,
                                 status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                                 status.st_ctim.tv_sec, status.st_ctim.tv_nsec));
  };
  for (const fs::path& path : sources_of(files)) {
    if (is_remote(path)) {
      const Location location(path);
      stamp +=
          hash_of(path.native() +
                  remote_version(location.inside.starts_with(':') ? location.container : path));
      continue;
    }
    std::error_code error;
    if (!fs::is_directory(path, error)) {
      add(fs::exists(path, error) ? path : Location(path).container);
      continue;
    }
    // The group above a Zarr array names its axes.
    for (const char* name : {"zarr.json", ".zattrs"}) add(path.parent_path() / name);
    for (fs::recursive_directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->is_regular_file(error)) add(entry->path());
    }
  }
  return stamp;
}

// An entry while it is written. Its lock makes other daemons wait, and ends with its process.
class Draft {
 public:
  explicit Draft(const fs::path& entry) : path_(fs::path(entry).replace_extension(".draft")) {
    // The daemon before may have renamed or removed the file meanwhile.
    for (;;) {
      open_file();
      struct stat status {};
      const bool is_ours = fstat(file_.get(), &status) == 0 && status.st_uid == geteuid();
      if (!is_ours || flock(file_.get(), LOCK_EX) != 0) {
        if (is_ours && errno == EINTR) continue;
        // Without locks, or beside a draft that another user could read, it converts for itself.
        path_.replace_extension(fmt::format(".{}.draft", std::random_device()()));
        open_file(O_EXCL);
        break;
      }
      if (has_its_name()) break;
    }
    check(ftruncate(file_.get(), 0) == 0);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (has_its_name()) unlink(path_.c_str());
  }

  uint64_t append(std::string_view bytes) {
    check(write_all(file_, bytes));
    return std::exchange(size_, size_ + bytes.size());
  }

  // There is no sync: after a power cut, the checksums tell. A draft that has been deleted is like
  // an entry that is deleted a moment later.
  void publish(const fs::path& entry) {
    if (has_its_name()) check(rename(path_.c_str(), entry.c_str()) == 0 || errno == ENOENT);
  }

  // It leads to the file, whatever has become of its name.
  fs::path lasting_path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

 private:
  void open_file(int flags = 0) {
    std::error_code error;
    fs::create_directories(path_.parent_path(), error);
    if (error) refuse_cache_folder(path_.parent_path(), error.value());
    file_ = FileDescriptor(
        open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | flags, 0600));
    check(file_.valid());
  }

  bool has_its_name() const {
    struct stat opened {};
    struct stat named {};
    return fstat(file_.get(), &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
           opened.st_ino == named.st_ino;
  }

  void check(bool succeeded) const {
    if (!succeeded) refuse_cache_folder(path_.parent_path(), errno);
  }

  fs::path path_;
  FileDescriptor file_;
  uint64_t size_ = 0;
};

ChunkedArrays arrays_of(const SourceImage& image) {
  return {
      {{}, image.mask.shape}, image.pixels.is_remote ? 0 : image.pixel_bytes(), image.code_bytes()};
}

class Entry final : public ImageStore {
 public:
  Entry(AnnotatedPair files, Preparation preparation, const CacheOptions& options)
      : files_(std::move(files)),
        preparation_(std::move(preparation)),
        spill_bytes_(options.spill_bytes),
        memory_limit_(options.memory_limit),
        path_(options.cache_dir / kFolder / (entry_name(files_, preparation_) + ".chunks")) {}

  std::vector<SourceImage> load() {
    stamp_ = stamp_of(files_);
    std::optional<EntryIndex> index;
    const auto is_fresh = [&](const fs::path& file) {
      return (index = read_index(file)) && index->stamp == stamp_;
    };
    if (!is_fresh(path_)) {
      Draft draft(path_);
      if (!is_fresh(path_)) {
        convert(draft);
        if (!is_fresh(draft.lasting_path())) refuse_cache_folder(path_.parent_path(), EIO);
      }
    }
    std::vector<SourceImage> frames;
    frames.reserve(index->frames.size());
    for (EntryIndex::Frame& frame : index->frames) {
      chunks_[frame.image.hash] = std::move(frame.chunks);
      frames.push_back(std::move(frame.image));
    }
    return frames;
  }

  void read(const SourceImage& image, const Box& box, std::byte* pixels,
            std::byte* codes) override {
    const auto succeeds = [&](const fs::path& file) {
      // It is opened each time, because there may be more entries than a process can keep open.
      return read_chunks(FileDescriptor(open(file.c_str(), O_RDONLY | O_CLOEXEC)), arrays_of(image),
                         chunks_.at(image.hash), box, pixels, codes);
    };
    if (succeeds(path_)) return;
    const MutexLock lock(repair_);
    if (succeeds(path_)) return;
    if (stamp_of(files_) != stamp_) refuse_as_changed();
    Draft draft(path_);
    if (succeeds(path_)) return;
    spdlog::warn("the cache of {} is damaged or gone: converting it again",
                 printable(files_.image.string()));
    convert(draft);
    if (!succeeds(draft.lasting_path())) refuse_cache_folder(path_.parent_path(), EIO);
  }

  std::string identity() const { return fmt::format("{} {}", path_.stem().string(), stamp_); }

 private:
  [[noreturn]] void refuse_as_changed() const {
    throw DataError("{} or its mask changed while the daemon used it: start the daemon again.",
                    files_.image.string());
  }

  void convert(Draft& draft) const {
    std::error_code error;
    const fs::space_info space = fs::space(path_.parent_path(), error);
    if (const double bytes = measure_pair(files_, preparation_).kept;
        !error && bytes / 2 > static_cast<double>(space.available)) {
      throw DataError(
          "{} claims {} with its mask, but {} has {} free: check the file, make room (see "
          "`starfeed cache`), or set cache_dir to another folder.",
          files_.image.string(), format_bytes(bytes), path_.parent_path().string(),
          format_bytes(static_cast<double>(space.available)));
    }
    const Spill spill(path_.parent_path(), spill_bytes_);
    EntryIndex index{normal_path(files_.image), stamp_, {}};
    load_pair(files_, preparation_, {0x1p46, MetadataBudget(memory_limit_)},
              [&](SourceImage image) {
                const auto address = [](const auto& all) -> const void* { return all.data(); };
                std::vector<Chunk> chunks = write_chunks(
                    arrays_of(image), image.pixels.data(), std::visit(address, image.mask.codes),
                    [&](std::string_view bytes) { return draft.append(bytes); });
                const auto release = []<class Values>(Values& values) { values = Values(); };
                std::visit(release, image.pixels.values);
                std::visit(release, image.mask.codes);
                index.frames.push_back({std::move(image), std::move(chunks)});
              });
    if (stamp_of(files_) != stamp_) refuse_as_changed();
    draft.append(encode_index(index));
    draft.publish(path_);
  }

  const AnnotatedPair files_;
  const Preparation preparation_;
  const size_t spill_bytes_;
  const double memory_limit_;
  const fs::path path_;
  uint64_t stamp_ = 0;
  std::map<uint64_t, std::vector<Chunk>> chunks_;  // By the hash of what they hold.
  Mutex repair_;
};

// Whether somebody's lock stands against one of this kind.
bool is_locked(const fs::path& file, int kind) {
  const FileDescriptor opened(open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return flock(opened.get(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

// The Python client writes these, and holds a shared lock on the folder while it trains.
std::vector<CachedFile> list_array_copies(const fs::path& folder) {
  std::vector<CachedFile> all;
  std::error_code error;
  for (fs::directory_iterator copy(folder, error), end; !error && copy != end;
       copy.increment(error)) {
    const std::string name = copy->path().filename();
    std::error_code gone;
    if (name.size() != 49 || name.find_first_not_of("0123456789abcdef-") != std::string::npos ||
        copy->is_symlink(gone) || !copy->is_directory(gone))
      continue;
    uint64_t bytes = 0;
    for (fs::recursive_directory_iterator file(copy->path(), gone), last; !gone && file != last;
         file.increment(gone)) {
      if (file->is_regular_file(gone)) bytes += file->file_size(gone);
    }
    all.push_back(
        {copy->path(), "a copy of train_arrays' data", bytes, is_locked(copy->path(), LOCK_EX)});
  }
  return all;
}

}  // namespace

std::vector<SourceImage> load_through_cache(const AnnotatedPair& files,
                                            const Preparation& preparation,
                                            const CacheOptions& options) {
  const auto entry = std::make_shared<Entry>(files, preparation, options);
  std::vector<SourceImage> frames = entry->load();
  std::shared_ptr<ImageStore> remote;
  for (SourceImage& frame : frames) {
    if (frame.pixels.is_remote && !remote)
      remote = remote_pixels(files, preparation.dimensions, entry, entry->identity());
    frame.store = frame.pixels.is_remote ? remote : entry;
  }
  return frames;
}

std::vector<CachedFile> list_cache(const fs::path& cache_dir) {
  std::vector<CachedFile> all = list_array_copies(cache_dir / "arrays");
  for (const std::string_view folder : {kFolder, std::string_view("opencl")}) {
    std::error_code error;
    for (fs::directory_iterator entry(cache_dir / folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const fs::path& file = entry->path();
      const std::string name = file.filename();
      const bool named_by_hash =
          name.find_first_not_of("0123456789abcdef") == name.find('.') && name.find('.') > 8;
      std::error_code gone;
      const uint64_t bytes = entry->file_size(gone);
      if (gone || !named_by_hash) continue;
      if (folder != kFolder) {
        if (file.extension() == ".bin") all.push_back({file, "a compiled OpenCL program", bytes});
      } else if (file.extension() == ".chunks") {
        const std::optional<EntryIndex> index = read_index(file);
        all.push_back({file, index ? index->source : "damaged, or of another version", bytes});
      } else if (file.extension() == ".draft") {
        const bool is_held = is_locked(file, LOCK_SH);
        all.push_back({file, is_held ? "a conversion in progress" : "an unfinished conversion",
                       bytes, is_held});
      }
    }
  }
  if (const std::vector<fs::path> files = list_fetched(cache_dir); !files.empty()) {
    uint64_t bytes = 0;
    for (std::error_code gone; const fs::path& file : files) {
      if (const uint64_t size = fs::file_size(file, gone); !gone) bytes += size;
    }
    all.push_back(
        {cache_dir / kFetchedFolder, "what was fetched from addresses", bytes, false, files});
  }
  std::sort(all.begin(), all.end(),
            [](const CachedFile& a, const CachedFile& b) { return a.what < b.what; });
  return all;
}

}  // namespace starfeed
