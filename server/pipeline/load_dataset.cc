// From the config's files to the splits. Where to cut and how far to resample depends on the
// objects, so data that needs either is loaded twice.
#include <spdlog/spdlog.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <set>

#include "server/data/class_table.h"
#include "server/data/data_files.h"
#include "server/data/mask_warnings.h"
#include "server/pipeline/dataset.h"
#include "server/pipeline/hold_out.h"
#include "server/pipeline/image_kind.h"
#include "server/pipeline/load_images.h"
#include "server/pipeline/plan_parts.h"
#include "server/pipeline/unlabelled_frames.h"

namespace starfeed {
namespace {

namespace fs = std::filesystem;

// As StarDist's examples do: the median over images of the median over objects.
void add_extents(const std::vector<SourceImage>& images, std::vector<Extents>& per_image) {
  for (const SourceImage& image : images) {
    if (const auto extents = image.median_extents()) per_image.push_back(*extents);
  }
}

std::optional<Anisotropy> anisotropy_of(std::optional<Extents> extents) {
  if (!extents) return std::nullopt;
  const double longest = *std::max_element(extents->begin(), extents->end());
  for (double& extent : *extents) extent = longest / extent;
  return extents;
}

// The median over the volumes that state a voxel size.
std::optional<Anisotropy> stated_anisotropy(const std::vector<SourceImage>& images,
                                            const std::optional<Anisotropy>& measured) {
  std::vector<Extents> ratios;
  for (const SourceImage& image : images) {
    const double finest = std::ranges::min(image.voxel_size);
    if (finest <= 0) continue;
    // ImageJ gives a spacing of 1 to a stack that was calibrated in Y and X alone.
    if (measured && image.voxel_size[kZ] == 1) {
      const double apart = (*measured)[kZ] / (*measured)[kX] * image.voxel_size[kX];
      if (std::max(apart, 1 / apart) > 2) continue;
    }
    for (double& size : ratios.emplace_back(image.voxel_size))
      size = std::min(std::round(100 * size / finest) / 100, 1e4);
  }
  if (ratios.empty()) return std::nullopt;
  std::ranges::sort(ratios);
  return ratios[ratios.size() / 2];
}

void measure_objects(Dataset& data) {
  std::vector<Extents> per_image;
  for (SourceImage& image : data.train) {
    if (const auto extents = image.median_extents())
      image.diameter = diameter_of(per_image.emplace_back(*extents));
  }
  data.median_extents = median_of(std::move(per_image));
  data.facts.anisotropy = anisotropy_of(data.median_extents);
  for (SourceImage& image : data.train) {
    if (image.diameter == 0 && data.median_extents)
      image.diameter = diameter_of(*data.median_extents);
  }
}

class Loader {
 public:
  Loader(const Config& config, ThreadPool& pool, const LoadProgress& progress, Problems& problems)
      : config_(config), pool_(pool), progress_(progress), problems_(problems) {}

  Dataset load(const PairVisitor& visit) && {
    data_.facts = config_.declared_facts();
    const size_t listed_for_training = list_files();
    problems_.attempt([&] { data_.psfs = load_psfs(config_.data, config_.dimensions); });
    read_tables();
    load_files();
    judge_masks();
    problems_.attempt([&] { mark_unlabelled_frames(files_, frames_); });
    if (config_.data.hold_out.takes_files() && listed_for_training > 0)
      problems_.attempt([&] { hold_out_files(listed_for_training); });
    if (visit) {
      std::vector<WholePair> pairs;
      pairs.reserve(files_.size());
      for (size_t i = 0; i < files_.size(); ++i)
        pairs.push_back({&files_[i], splits_[i], frames_[i]});
      visit(pairs);
    }
    drop_left_out();
    if (!config_.data.keeps_copies && listed_for_training < files_.size()) leave_out_copies();
    data_.is_resampled = config_.data.diameter || config_.data.pixel_size;
    if (data_.is_resampled || config_.data.hold_out.region > 0) load_parts();
    fill_splits();
    if (data_.facts.channels) describe();
    return std::move(data_);
  }

 private:
  size_t list_files() {
    SplitFiles found = find_files(config_.data, problems_);
    progress_("reading annotations");
    for (const auto& [split, pairs] :
         {std::pair(Split::kTrain, &found.train), std::pair(Split::kValidation, &found.validation),
          std::pair(Split::kTest, &found.test)}) {
      attach_annotations(*pairs, pool_, problems_);
      files_.insert(files_.end(), pairs->begin(), pairs->end());
      splits_.resize(files_.size(), split);
    }
    data_.annotations = AnnotationSurvey(files_);
    problems_.attempt([&] { check_drawn_names(files_, data_.annotations); });
    for (const auto& entry : config_.data.psfs) data_.files.push_back(entry.second.path());
    for (FilePair& pair : files_) {
      pair.number = static_cast<uint32_t>(data_.image_files.size());
      data_.image_files.push_back(pair.image.string());
      std::ranges::move(pair.all(), std::back_inserter(data_.files));
    }
    return found.train.size();
  }

  void read_tables() {
    std::map<fs::path, std::vector<FilePair>> by_table;
    for (const FilePair& pair : files_) {
      if (is_class_table(pair.classes)) by_table[pair.classes].push_back(pair);
    }
    for (const auto& entry : by_table) {
      attempt_with(entry.second[0], problems_,
                   [&] { tables_.try_emplace(entry.first, entry.first, entry.second); });
    }
  }

  void load_files() {
    frames_.clear();
    MetadataBudget records(memory_limit_of(config_));
    frames_ = load_frames(files_, config_, records, pool_, progress_, problems_);
    record_bytes_ = records.used();
    const FilePair* first = nullptr;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (frames_[i].empty()) continue;
      if (first == nullptr) {
        first = &files_[i];
        data_.facts.channels = frames_[i][0].channels();
        data_.facts.has_classes = first->has_classes();
      }
      if (!attempt_with(files_[i], problems_, [&] { complete(files_[i], *first, frames_[i]); }))
        frames_[i].clear();
    }
  }

  void complete(const FilePair& pair, const FilePair& first,
                std::vector<SourceImage>& frames) const {
    if (frames[0].channels() != data_.channels()) {
      throw DataError(
          "{} has {} but {} has {}: save all images with the same channels, or pick some with "
          "data.channels, which also takes grey or rgb.",
          pair.image.string(), count_of(frames[0].channels(), "channel"), first.image.string(),
          data_.channels());
    }
    if (pair.has_classes() != first.has_classes()) {
      throw DataError("only one of {} and {} has classes: give them for all images, or for none.",
                      pair.image.string(), first.image.string());
    }
    for (SourceImage& image : frames) {
      if (const auto table = tables_.find(pair.classes); table != tables_.end())
        image.classes = table->second.classes_of(pair, image.mask);
      image.source = pair.source;
      image.pair = pair.number;
      image.weight = pair.weight;
    }
  }

  void judge_masks() {
    std::map<int, std::vector<std::vector<SourceImage>*>> by_source;
    for (size_t i = 0; i < files_.size(); ++i)
      by_source[config_.data.manifest ? 0 : files_[i].source].push_back(&frames_[i]);
    for (const auto& entry : by_source) settle_doubts(entry.second, problems_);
  }

  void hold_out_files(size_t count) {
    const std::vector<bool> is_held_out =
        hold_out(config_.data, std::span(files_).first(count), std::span(frames_).first(count));
    for (size_t i = 0; i < count; ++i) {
      if (is_held_out[i]) splits_[i] = Split::kValidation;
    }
  }

  void drop_left_out() {
    for (std::vector<SourceImage>& frames : frames_) {
      for (SourceImage& frame : frames) {
        if (frame.is_left_out)
          std::ranges::move(frame.warnings, std::back_inserter(data_.left_out));
      }
      std::erase_if(frames, std::mem_fn(&SourceImage::is_left_out));
    }
  }

  void leave_out_copies() {
    const std::vector<size_t> relatives = find_relatives(files_, frames_);
    std::map<size_t, const FilePair*> trained;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (splits_[i] == Split::kTrain) trained.try_emplace(relatives[i], &files_[i]);
    }
    for (size_t i = 0; i < files_.size(); ++i) {
      if (splits_[i] == Split::kTrain || !trained.contains(relatives[i])) continue;
      const FilePair& original = *trained[relatives[i]];
      const bool is_grouped = !original.group.empty() && original.group == files_[i].group;
      data_.left_out.push_back(
          fmt::format("the {} split leaves out {}, as training has {} in {}",
                      splits_[i] == Split::kTest ? "test" : "validation", files_[i].image.string(),
                      is_grouped ? "its group " + original.group : "the same picture",
                      original.image.string()));
      data_.had_copies[static_cast<size_t>(splits_[i])] = true;
      frames_[i].clear();
    }
  }

  void load_parts() {
    std::vector<Extents> per_image;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (splits_[i] == Split::kTrain) add_extents(frames_[i], per_image);
    }
    const std::optional<Extents> median = median_of(std::move(per_image));
    std::vector<FilePair> files;
    std::vector<Split> splits;
    std::set<Vector> scales;
    for (size_t i = 0; i < files_.size(); ++i) {
      if (frames_[i].empty()) continue;
      FilePair& pair = files_[i];
      attempt_with(pair, problems_, [&] {
        const bool trains = splits_[i] == Split::kTrain;
        const Vector factors =
            resampling_factors(config_.data, config_.dimensions, median, frames_[i][0]);
        if (trains) scales.insert(factors);
        pair.parts = plan_parts(frames_[i], factors, trains ? config_.data.hold_out.region : 0);
        files.push_back(pair);
        splits.push_back(splits_[i]);
      });
    }
    if (data_.is_resampled && scales.size() == 1) data_.scale = *scales.begin();
    files_ = std::move(files);
    splits_ = std::move(splits);
    load_files();
  }

  void fill_splits() {
    const std::array images{&data_.train, &data_.validation, &data_.test};
    const auto for_each_frame = [&](const auto& visit) {
      for (size_t i = 0; i < files_.size(); ++i) {
        for (size_t k = 0; k < frames_[i].size(); ++k) {
          const bool is_held_out = k < files_[i].parts.size() && files_[i].parts[k].is_held_out;
          visit(static_cast<size_t>(is_held_out ? Split::kValidation : splits_[i]), frames_[i][k]);
        }
      }
    };
    // Growing would hold the records three times over.
    std::array<size_t, 3> counts{};
    for_each_frame([&](size_t split, SourceImage& /*frame*/) { ++counts[split]; });
    for (size_t split = 0; split < images.size(); ++split) images[split]->reserve(counts[split]);
    for_each_frame(
        [&](size_t split, SourceImage& frame) { images[split]->push_back(std::move(frame)); });
    frames_.clear();
  }

  void describe() {
    data_.facts.dimensions = config_.dimensions;
    data_.facts.targets_fill_holes = !config_.data.fill_holes.has_value();
    measure_objects(data_);
    if (config_.dimensions == 3)
      data_.facts.stated_anisotropy = stated_anisotropy(data_.train, data_.facts.anisotropy);
    data_.facts.has_regions |= data_.annotations.parents > 0;
    data_.facts.kind = find_image_kind(data_.train);
    data_.is_normalised_by_percentiles = !config_.data.normalize.divide_by;
    if (data_.bytes_in_cache() == 0) return;
    const double limit = memory_limit_of(config_);
    const double left = limit - static_cast<double>(data_.bytes_in_memory()) - record_bytes_;
    data_.regions = std::make_shared<MemorySemaphore>(std::max(left, quarter_of(limit)));
  }

  const Config& config_;
  ThreadPool& pool_;
  const LoadProgress& progress_;
  Problems& problems_;
  Dataset data_;
  std::map<fs::path, ClassTable> tables_;
  // These three are by pair.
  std::vector<FilePair> files_;
  std::vector<Split> splits_;
  std::vector<std::vector<SourceImage>> frames_;
  double record_bytes_ = 0;
};

}  // namespace

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress,
                     Problems& problems, const PairVisitor& visit) {
  return Loader(config, pool, progress, problems).load(visit);
}

Dataset load_dataset(const Config& config, ThreadPool& pool, const LoadProgress& progress) {
  constexpr size_t kMaxWarnings = 10;
  Problems first_only;
  Dataset dataset = load_dataset(config, pool, progress, first_only);
  const std::vector<std::string> warnings = dataset.warnings();
  for (size_t i = 0; i < std::min(warnings.size(), kMaxWarnings); ++i)
    spdlog::warn("{}", printable(warnings[i]));
  if (warnings.size() > kMaxWarnings)
    spdlog::warn("`starfeed check` lists {} more warnings", warnings.size() - kMaxWarnings);
  return dataset;
}

LoadProgress logged_progress() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::seconds kPause(2);
  return [kPause, next = std::make_shared<std::atomic<Clock::time_point>>(Clock::now() + kPause)](
             const std::string& activity) {
    Clock::time_point due = *next;
    const Clock::time_point now = Clock::now();
    if (now >= due && next->compare_exchange_strong(due, now + kPause))
      spdlog::info("{}", activity);
  };
}

}  // namespace starfeed
