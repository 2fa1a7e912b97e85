#include "server/dataset/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "server/common/errors.h"

namespace starfeed {
namespace {

std::set<int32_t> classes_in(const std::vector<SourceImage>& images) {
  std::set<int32_t> classes;
  for (const SourceImage& image : images) {
    for (const int32_t number : image.classes.by_code) {
      if (number > 0) classes.insert(number);
    }
  }
  return classes;
}

void warn_of_missing_classes(const Dataset& data, std::vector<std::string>& warnings) {
  if (data.train.empty() || data.validation.empty()) return;
  const std::array sides{classes_in(data.train), classes_in(data.validation)};
  for (const size_t side : {0, 1}) {
    std::vector<int32_t> missing;
    std::set_difference(sides[1 - side].begin(), sides[1 - side].end(), sides[side].begin(),
                        sides[side].end(), std::back_inserter(missing));
    if (missing.empty()) continue;
    const SourceImage& example =
        *std::ranges::find_if(*data.splits()[1 - side], [&](const SourceImage& image) {
          return std::ranges::count(image.classes.by_code, missing[0]) > 0;
        });
    std::vector<std::string> names;
    names.reserve(missing.size());
    for (const int32_t number : missing) names.push_back(data.facts.class_name(number));
    const bool is_cut =
        std::ranges::count(*data.splits()[side], example.name, &SourceImage::name) > 0;
    warnings.push_back(
        fmt::format("the {} images have no object of class {}, so it is not {}: {}",
                    side == 0 ? "training" : "validation", fmt::join(names, " or "),
                    side == 0 ? "learnt" : "scored",
                    is_cut ? std::string("label more of it, or leave the class out")
                           : fmt::format("label it in more images than {}, or hold out a part of "
                                         "each, with data.validation: {{region: 0.2}}",
                                         example.name)));
  }
}

template <class Count>
auto sum_over(const Dataset& data, const Count& count) {
  decltype(count(data.train[0])) sum = 0;
  for (const auto* split : data.splits()) {
    for (const SourceImage& image : *split) sum += count(image);
  }
  return sum;
}

void warn_of_unscored_sources(const Dataset& data, std::vector<std::string>& warnings) {
  std::set<int> unscored;
  for (const SourceImage& image : data.train) {
    if (image.mask.object_count() > 0) unscored.insert(image.source);
  }
  // Validation files that belong to no source may stand for all.
  if (std::ranges::none_of(data.validation, [&](const SourceImage& image) {
        return unscored.contains(image.source);
      }))
    return;
  for (const SourceImage& image : data.validation) unscored.erase(image.source);
  for (const int source : unscored) {
    warnings.push_back(
        fmt::format("the source {} has no validation image, so it is not scored: give it "
                    "`validation: {{region: "
                    "0.2}}`, or label more images",
                    data.facts.sources[source].name));
  }
}

}  // namespace

const std::vector<SourceImage>& Dataset::images_of(Split split) const {
  if (split == Split::kUnlabelled) {
    if (unlabelled) return unlabelled->get(*this).images;
    throw ConfigError(
        "there is no unlabelled image: add images without a mask, or name their folder in "
        "data.unlabelled.");
  }
  if (const auto index = static_cast<size_t>(split);
      had_copies[index] && splits()[index]->empty()) {
    throw ConfigError(
        "all images of data.{} are training images too, so they cannot judge a model: name others. "
        "To use them all the same, set data.keep_copies: true.",
        split == Split::kTest ? "test" : "validation");
  }
  if (split == Split::kValidation && validation.empty()) {
    throw ConfigError(
        "there is no validation data: set data.validation in the daemon's config, e.g. to 0.15, or "
        "to {{region: 0.2}} for a part of each image.");
  }
  if (split == Split::kTest && test.empty()) {
    throw ConfigError(
        "there is no test data: set data.test in the daemon's config, e.g. to {{images: "
        "test/images, masks: test/masks}}.");
  }
  return *splits()[static_cast<size_t>(split)];
}

int64_t Dataset::object_count() const {
  return sum_over(*this,
                  [](const SourceImage& image) { return int64_t{image.mask.object_count()}; });
}

int64_t Dataset::unlabelled_file_count() const {
  return std::accumulate(unlabelled_files.begin(), unlabelled_files.end(), int64_t{0});
}

std::array<int64_t, 4> Dataset::image_counts_of(int source) const {
  const auto count = [&](const std::vector<SourceImage>& images) {
    return std::ranges::count(images, source, &SourceImage::source);
  };
  return {count(train), count(validation), count(test), unlabelled_files[source]};
}

std::string Dataset::describe_source(int source) const {
  const auto [trains, validates, tests, files] = image_counts_of(source);
  return fmt::format("{} for training, {} for validation{}{}", count_of(trains, "image"), validates,
                     tests > 0 ? fmt::format(", {} for testing", tests) : "",
                     files > 0 ? fmt::format(", {} unlabelled", files) : "");
}

double Dataset::largest_value(std::optional<int> source) const {
  double largest = 0;
  for (const SourceImage& image : train) {
    if (image.source == source.value_or(image.source))
      largest = std::max(largest, image.pixels.largest);
  }
  return largest;
}

size_t Dataset::bytes_in_memory() const {
  return sum_over(*this, [](const SourceImage& image) { return image.bytes_with_layers(false); });
}

size_t Dataset::bytes_in_cache() const {
  return sum_over(*this, [](const SourceImage& image) { return image.bytes_with_layers(true); });
}

std::vector<std::string> Dataset::warnings() const {
  std::vector<std::string> all = outlines.warnings;
  all.insert(all.end(), left_out.begin(), left_out.end());
  warn_of_missing_classes(*this, all);
  warn_of_unscored_sources(*this, all);
  for (const auto* split : splits()) {
    for (const SourceImage& image : *split)
      all.insert(all.end(), image.warnings.begin(), image.warnings.end());
  }
  if (!facts.anisotropy && !train.empty())
    all.insert(all.begin(), "the training masks have no object at all");
  return all;
}

}  // namespace starfeed
