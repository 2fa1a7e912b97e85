#include "server/pipeline/class_balance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "server/common/errors.h"
#include "server/pipeline/window_sampler.h"

namespace starfeed {
namespace {

// So that no less than about this part of the windows stays in use, however rare a class is.
constexpr size_t kCandidates = 16;
constexpr size_t kTrials = 256;
// In less data all candidates overlap, and favouring would serve one window over and over.
constexpr int64_t kLeastWindowsToFavour = 4;

}  // namespace

ClassBalance::ClassBalance(std::span<const SourceImage> images, const Recipe& recipe)
    : patch_(recipe.patch), margin_{0, recipe.window_margin, recipe.window_margin} {
  std::map<int32_t, std::vector<Object>> objects;
  for (const SourceImage& image : images) {
    SortedObjects& sorted = sorted_[&image];
    for (int32_t code = 1; code < std::ssize(image.classes.by_code); ++code) {
      if (image.classes.by_code[code] < 1) continue;
      objects[image.classes.by_code[code]].push_back({&image, code});
      sorted.codes.push_back(code);
      sorted.tallest = std::max(sorted.tallest, image.places[code].box.shape()[kY]);
    }
    std::stable_sort(sorted.codes.begin(), sorted.codes.end(), [&](int32_t a, int32_t b) {
      return image.places[a].box.lo[kY] < image.places[b].box.lo[kY];
    });
  }
  if (objects.empty()) {
    throw ConfigError(
        "sampling.class_balance is set, but no training object has a class from 1 "
        "on: remove the key, or check data.classes.");
  }
  for (auto& [number, list] : objects) {
    class_numbers_[number] = by_class_.size();
    by_class_.push_back(std::move(list));
  }

  int64_t pixels = 0;
  for (const SourceImage& image : images) pixels += volume(image.mask.shape);
  if (pixels < kLeastWindowsToFavour * volume(patch_)) return;

  Random random(0, Split::kTrain, 0, Random::kImage);
  std::vector<Contents> trials(kTrials * kCandidates);
  for (Contents& trial : trials) trial = try_window(random).second;
  if (!is_balanced(trials)) fit_favours(trials);
}

ClassBalance::Choice ClassBalance::any_object(Random& random) const {
  const std::vector<Object>& objects = by_class_[random.below(by_class_.size())];
  const Object& object = objects[random.below(objects.size())];
  return {object.image, object.code};
}

std::pair<ClassBalance::Choice, ClassBalance::Contents> ClassBalance::try_window(
    Random& random) const {
  Choice choice = any_object(random);
  const SourceImage& image = *choice.image;
  Random placing = choice.placing.emplace(random.bits(), Split::kTrain, 0, Random::kWindow);
  const Box window = Box::at(
      WindowSampler::on_object(image, image.places[choice.object], patch_, margin_, placing),
      patch_);
  const SortedObjects& sorted = sorted_.at(&image);
  auto code = std::partition_point(sorted.codes.begin(), sorted.codes.end(), [&](int32_t each) {
    return image.places[each].box.lo[kY] + sorted.tallest <= window.lo[kY];
  });
  std::map<size_t, double> pixels;
  for (; code != sorted.codes.end() && image.places[*code].box.lo[kY] < window.hi[kY]; ++code) {
    const ObjectPlace& place = image.places[*code];
    const Box seen = place.box.intersect(window);
    if (seen.empty()) continue;
    pixels[class_numbers_.at(image.classes.by_code[*code])] +=
        static_cast<double>(place.pixels) * static_cast<double>(volume(seen.shape())) /
        static_cast<double>(volume(place.box.shape()));
  }
  return {choice, {pixels.begin(), pixels.end()}};
}

// Each window counts alike here: a class of small objects that fills its own windows is served.
bool ClassBalance::is_balanced(std::span<const Contents> trials) const {
  std::vector<double> windows(by_class_.size());
  for (const Contents& trial : trials) {
    double all = 0;
    for (const auto& entry : trial) all += entry.second;
    for (const auto& [number, pixels] : trial) windows[number] += pixels / all;
  }
  const double fair = static_cast<double>(trials.size()) / static_cast<double>(windows.size());
  return *std::min_element(windows.begin(), windows.end()) > 0.8 * fair;
}

// By Rprop. Where equal shares are out of reach, the favours just grow until it ends.
void ClassBalance::fit_favours(std::span<const Contents> trials) {
  constexpr int kRounds = 100;
  constexpr double kLargestStep = 1;
  std::vector<double> steps(by_class_.size(), kLargestStep / 8);
  const auto classes = static_cast<double>(by_class_.size());
  favours_.assign(by_class_.size(), 0);
  for (int round = 0; round < kRounds; ++round) {
    std::vector<double> served(favours_.size());
    for (size_t first = 0; first < trials.size(); first += kCandidates) {
      const std::vector<double> each = chances(trials.subspan(first, kCandidates));
      for (size_t i = 0; i < kCandidates; ++i) {
        for (const auto& [number, pixels] : trials[first + i])
          served[number] += each[i] * pixels / kTrials;
      }
    }
    const double all = std::accumulate(served.begin(), served.end(), 0.0);
    for (size_t number = 0; number < served.size(); ++number) {
      double& step = steps[number];
      const bool overshot = (served[number] < all / classes) != (step > 0);
      step = overshot ? -step / 2 : std::clamp(1.2 * step, -kLargestStep, kLargestStep);
      favours_[number] += step / all;
    }
  }
}

std::vector<double> ClassBalance::chances(std::span<const Contents> candidates) const {
  std::vector<double> each(candidates.size());
  for (size_t i = 0; i < each.size(); ++i) {
    for (const auto& [number, pixels] : candidates[i]) each[i] += favours_[number] * pixels;
  }
  const double best = *std::max_element(each.begin(), each.end());
  for (double& score : each) score = std::exp(score - best);
  const double sum = std::accumulate(each.begin(), each.end(), 0.0);
  for (double& chance : each) chance /= sum;
  return each;
}

ClassBalance::Choice ClassBalance::choose(Random& random) const {
  if (favours_.empty()) return any_object(random);
  std::vector<Choice> choices(kCandidates);
  std::vector<Contents> contents(kCandidates);
  for (size_t i = 0; i < kCandidates; ++i) std::tie(choices[i], contents[i]) = try_window(random);
  const std::vector<double> each = chances(contents);
  size_t picked = 0;
  for (double left = random.uniform(0, 1); picked + 1 < kCandidates && left >= each[picked];)
    left -= each[picked++];
  return choices[picked];
}

}  // namespace starfeed
