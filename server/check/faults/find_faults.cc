#include "server/check/faults/find_faults.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "server/check/faults/duplicates.h"
#include "server/check/faults/frame_facts.h"
#include "server/common/quantile.h"

namespace starfeed {
namespace {

constexpr size_t kMostFramesOfAPair = 16;
constexpr size_t kMostSuspects = 48;

std::string describe(const Move& move) {
  if (move.flips[kZ]) return "flipped along Z";
  const int flips = (move.flips[kY] ? 1 : 0) + (move.flips[kX] ? 2 : 0);
  constexpr std::string_view kTurned[] = {"transposed", "turned a quarter clockwise",
                                          "turned a quarter anticlockwise",
                                          "transposed and turned by half"};
  constexpr std::string_view kFlipped[] = {"", "flipped top to bottom", "flipped left to right",
                                           "turned by half"};
  if (move.transposes || flips > 0)
    return std::string((move.transposes ? kTurned : kFlipped)[flips]);
  std::vector<std::string> parts;
  for (int axis = 0; axis < 3; ++axis) {
    if (move.shift[axis] != 0)
      parts.push_back(fmt::format("{:+} in {}", move.shift[axis], kAxisNames[axis]));
  }
  return fmt::format("shifted, by about {} (pixels)", fmt::join(parts, " and "));
}

std::string_view kind_of(const Move& move) {
  if (move.transposes) return "transposed";
  return move.shift == Vec3{} ? "flipped" : "shifted";
}

class FaultFinder {
 public:
  FaultFinder(std::span<const LoadedPair* const> pairs, const Config& config, ThreadPool& pool)
      : pairs_(pairs), config_(config), pool_(pool), verdicts_(pairs.size()) {}

  std::vector<Verdict> run() && {
    measure();
    const double usual_fit = usual(0.5, [](const FrameFacts& facts) { return facts.fit; });
    search(usual_fit);
    for (const FrameFacts& facts : frames_) judge_fit(facts, usual_fit);
    judge_brightness();
    judge_pieces();
    judge_sizes();
    gather_frames();
    judge_amounts();
    return std::move(verdicts_);
  }

 private:
  void measure() {
    for (size_t pair = 0; pair < pairs_.size(); ++pair) {
      std::vector<const SourceImage*> chosen;
      for (const SourceImage& frame : pairs_[pair]->frames) {
        verdicts_[pair].pixels += volume(frame.mask.shape);
        verdicts_[pair].ignored_pixels += frame.ignored_pixels();
        if (frame.mask.object_count() > 0) chosen.push_back(&frame);
      }
      if (chosen.empty() && !pairs_[pair]->frames.empty()) chosen = {pairs_[pair]->frames.data()};
      for (size_t i = 0; i < chosen.size(); i += ceil_div(chosen.size(), kMostFramesOfAPair)) {
        frames_.emplace_back().frame = chosen[i];
        frames_.back().pair = pair;
      }
    }
    pool_.parallel_for(std::ssize(frames_), 1,
                       [&](int64_t i, int64_t /*end*/) { measure_frame(frames_[i]); });
  }

  void search(double usual_fit) {
    std::vector<FrameFacts*> suspects;
    for (FrameFacts& facts : frames_) {
      const bool is_turned = facts.move && facts.move->shift == Vec3{};
      if (facts.fit && *facts.fit < std::max(0.35, usual_fit / 2) && !is_turned)
        suspects.push_back(&facts);
    }
    // Neighbours stay together, since masks get swapped with theirs.
    suspects.resize(std::min(suspects.size(), kMostSuspects));
    search_for_fit(suspects, pool_);
  }

  template <class Measure>
  double usual(double quantile, const Measure& measure) const {
    std::vector<double> values;
    for (const FrameFacts& facts : frames_) {
      if (const std::optional<double> value = measure(facts)) values.push_back(*value);
    }
    return quantile_of(std::move(values), quantile);
  }

  void add(const FrameFacts& facts, std::string_view kind, const std::string& text) {
    found_[{facts.pair, kind}].try_emplace(&facts, text);
  }

  // A pair gets one fault of a kind, however many of its frames have it.
  void gather_frames() {
    std::vector<size_t> judged(pairs_.size());
    for (const FrameFacts& facts : frames_) ++judged[facts.pair];
    for (const auto& [key, texts] : found_) {
      const auto& [pair, kind] = key;
      // A plane of a stack has the tips of objects, and the light of those in the next planes.
      const bool is_subtle = kind == "shifted" || kind == "unlabelled" || kind == "misfit" ||
                             kind == "stray" || kind == "pieces" || kind == "size";
      if (is_subtle && 3 * texts.size() < judged[pair]) continue;
      std::string text = texts.begin()->second;
      if (pairs_[pair]->frames.size() > 1 && !text.empty()) {
        const auto others = static_cast<int64_t>(texts.size() - 1);
        text = fmt::format("in frame {}{}, {}", texts.begin()->first->frame->frame,
                           others > 0 ? " and " + count_of(others, "other") : "", text);
      }
      verdicts_[pair].faults.push_back({kind, std::move(text)});
    }
  }

  // Loading has said it already, or has named the cause.
  bool was_warned(const FrameFacts& facts, std::string_view words) const {
    const auto has_them = [&](const std::string& text) {
      return text.find(words) != std::string::npos;
    };
    return has_them(facts.frame->doubt) ||
           std::ranges::any_of(pairs_[facts.pair]->frames[0].warnings, has_them);
  }
  bool has_misread_mask(const FrameFacts& facts) const {
    return was_warned(facts, pairs_[facts.pair]->files.mask.string() + " ");
  }

  std::string place(const FrameFacts& facts, const Vec3& pixel) const {
    const Vec3& origin = facts.frame->origin;
    return fmt::format("x {}, y {}", origin[kX] + pixel[kX], origin[kY] + pixel[kY]) +
           (config_.dimensions == 3 ? fmt::format(", z {}", origin[kZ] + pixel[kZ]) : "");
  }

  void judge_fit(const FrameFacts& facts, double usual_fit) {
    if (!facts.fit) return;
    Verdict& verdict = verdicts_[facts.pair];
    verdict.fit = std::min(verdict.fit.value_or(1), *facts.fit);
    if (facts.pair_of_better_mask) {
      add(facts, "swapped",
          fmt::format("its mask looks swapped, as {} fits it far better: rename the masks",
                      pairs_[*facts.pair_of_better_mask]->files.mask.string()));
    } else if (facts.move) {
      if (kind_of(*facts.move) == "transposed" && was_warned(facts, "looks transposed"))
        return add(facts, "transposed", "");
      add(facts, kind_of(*facts.move),
          fmt::format("its mask looks {}: undo that, and save it again", describe(*facts.move)));
    } else if (facts.unlabelled && !has_misread_mask(facts)) {
      add(facts, "unlabelled",
          fmt::format("it seems to have objects without labels, from {} to {}: label them, or set "
                      "that part of its mask to -1, which is ignored",
                      place(facts, facts.unlabelled->lo), place(facts, facts.unlabelled->hi)));
    } else if (usual_fit > 0.4 && *facts.fit < 0.4 * usual_fit && verdict.ignored_share() < 0.5) {
      add(facts, "misfit",
          fmt::format("its mask fits it far worse than the others do ({:.2f} against {:.2f}): see "
                      "that they belong together, and that the image is not blank",
                      *facts.fit, usual_fit));
    }
  }

  void judge_brightness() {
    for (const FrameFacts& facts : frames_) {
      if (!facts.frame->picture.is_blank) continue;
      add(facts, "blank",
          was_warned(facts, "is constant") ? "" : "it is blank: save it again, or remove the pair");
    }
    const auto usual_of = [&](double FrameFacts::*sign) {
      return usual(0.5, [&](const FrameFacts& facts) {
        return facts.fit ? std::optional(facts.*sign) : std::nullopt;
      });
    };
    // In phase contrast, cells are as bright as the background on average, but have bright halos.
    const bool has_contrast = std::abs(usual_of(&FrameFacts::contrast)) > 0.3;
    const auto sign = has_contrast ? &FrameFacts::contrast : &FrameFacts::skewness;
    const double typical = usual_of(sign);
    if (!has_contrast && std::abs(typical) < 0.5) return;
    std::vector<const FrameFacts*> inverted;
    for (const FrameFacts& facts : frames_) {
      const bool is_placed = !facts.move && !facts.pair_of_better_mask && !has_misread_mask(facts);
      if (facts.fit > 0.3 && is_placed && facts.*sign / typical < -0.3) inverted.push_back(&facts);
    }
    // So many are a second kind of image.
    if (inverted.size() > std::max<size_t>(frames_.size() / 4, 1)) return;
    for (const FrameFacts* facts : inverted) {
      add(*facts, "inverted",
          fmt::format("it looks inverted, as it is {} where the others are {}: invert it, unless "
                      "the model is to see both kinds",
                      typical > 0 ? "dark" : "bright", typical > 0 ? "bright" : "dark"));
    }
  }

  // What most masks have is their tool's habit, or is meant.
  void judge_pieces() {
    const auto tolerated = [&](Slips PieceFaults::*kind) {
      return 3 * usual(frames_.size() < 4 ? 0 : 0.5, [&](const FrameFacts& facts) {
               return static_cast<double>((facts.pieces.*kind).count);
             });
    };
    const double strays_tolerated = tolerated(&PieceFaults::strays);
    const double splits_tolerated = tolerated(&PieceFaults::split_objects);
    for (const FrameFacts& facts : frames_) {
      if (has_misread_mask(facts)) continue;
      const auto& [strays, splits] = facts.pieces;
      if (static_cast<double>(strays.count) > strays_tolerated) {
        add(facts, "stray",
            fmt::format("its mask has stray pixels in {}, as at {}: erase them",
                        count_of(strays.count, "place"), place(facts, strays.pixel)));
      }
      if (static_cast<double>(splits.count) > splits_tolerated) {
        add(facts, "pieces",
            fmt::format("its mask has {} in pieces, such as id {} at {}: give each object its own",
                        count_of(splits.count, "id"), facts.frame->mask.ids[splits.label],
                        place(facts, splits.pixel)));
      }
    }
  }

  void judge_sizes() {
    const auto area_at = [&](double quantile) {
      return usual(quantile, [](const FrameFacts& facts) {
        return facts.areas.empty() ? std::nullopt : std::optional<double>(facts.area_at(0.5));
      });
    };
    const std::array usual_areas{area_at(0.1), area_at(0.5), area_at(0.9)};
    const double far_off = std::pow(2.5, config_.dimensions);
    // By each frame's second largest, which one wrong object leaves as it is.
    const double large = usual(0.9, [](const FrameFacts& facts) {
      return facts.areas.size() < 2 ? std::nullopt : std::optional<double>(facts.areas.end()[-2]);
    });
    for (const FrameFacts& facts : frames_) {
      if (facts.areas.empty() || has_misread_mask(facts)) continue;
      const auto median = static_cast<double>(facts.area_at(0.5));
      if (!config_.data.size_of(config_.data.sources[pairs_[0]->files.source]).pixel_size &&
          facts.areas.size() > 2 &&
          (median * far_off < usual_areas[0] || median > far_off * usual_areas[2])) {
        add(facts, "size",
            fmt::format("its objects have about {} pixels, and the others' {}: see that it has "
                        "their magnification",
                        median, usual_areas[1]));
      }
      // Among a few objects, the largest has no peers.
      const double usual_area = facts.areas.size() > 4 ? median : usual_areas[2];
      // Tissue has a few huge nuclei, so a size that other images have too must stand out more.
      const auto area = static_cast<double>(facts.areas.back());
      if (facts.areas.back() < 4 * facts.area_at(facts.areas.size() > 4 ? 0.9 : 0) ||
          area < (area > 2 * large ? 6 : 15) * usual_area)
        continue;
      const std::vector<ObjectPlace>& places = facts.frame->places;
      const auto largest = std::ranges::max_element(places, {}, &ObjectPlace::pixels);
      add(facts, "size",
          fmt::format("id {} of its mask, at {}, has {:.0f} times the usual size: split or erase "
                      "it, unless it is one object",
                      facts.frame->mask.ids[largest - places.begin()], place(facts, largest->pixel),
                      static_cast<double>(largest->pixels) / usual_area));
    }
  }

  // A few are usual, at the ends of a stack.
  static void judge_empty_frames(std::span<const SourceImage> frames, Verdict& verdict) {
    const int64_t empty = std::ranges::count_if(frames, [](const SourceImage& frame) {
      return frame.mask.object_count() == 0 && frame.ignored_pixels() == 0;
    });
    if (2 * empty < std::ssize(frames)) return;
    if (std::ranges::any_of(frames, &SourceImage::is_left_out))
      return verdict.faults.push_back({"empty", ""});
    verdict.faults.push_back(
        {"empty",
         fmt::format("its mask is empty in {} of {} frames, which are learnt as background: "
                     "set those to -1, which is ignored, unless they have no object",
                     empty, frames.size())});
  }

  void judge_amounts() {
    std::vector<double> shares;
    for (const Verdict& verdict : verdicts_) {
      if (verdict.pixels > 0) shares.push_back(-verdict.ignored_share());
    }
    const double usual_share = -quantile_of(std::move(shares), 0.5);  // The lower one of two.
    for (size_t i = 0; i < frames_.size(); ++i) {
      const FrameFacts& facts = frames_[i];
      if (i > 0 && frames_[i - 1].pair == facts.pair) continue;
      Verdict& verdict = verdicts_[facts.pair];
      const FilePair& files = pairs_[facts.pair]->files;
      const bool is_meant =
          files.has_outlines() || files.is_gold_truth || files.options.labelled != Labelled::kAuto;
      if (verdict.ignored_pixels == verdict.pixels ||
          (verdict.ignored_share() > usual_share + 0.3 && !is_meant)) {
        verdict.faults.push_back(
            {"ignored", fmt::format("{:.0f} % of its pixels are ignored, where {:.0f} % is usual: "
                                    "see that its background is 0",
                                    100 * verdict.ignored_share(), 100 * usual_share + 0.0)});
      } else if (facts.areas.empty() && !facts.frame->is_left_out) {
        verdict.faults.push_back({"empty",
                                  "its mask is empty, so all of it is learnt as background: label "
                                  "it or remove it, unless it has no object"});
      } else {
        judge_empty_frames(pairs_[facts.pair]->frames, verdict);
      }
    }
  }

  std::span<const LoadedPair* const> pairs_;
  const Config& config_;
  ThreadPool& pool_;
  std::vector<Verdict> verdicts_;
  std::vector<FrameFacts> frames_;  // By pair.
  // By pair and kind, and then by frame.
  std::map<std::pair<size_t, std::string_view>, std::map<const FrameFacts*, std::string>> found_;
};

}  // namespace

std::vector<Verdict> find_faults(std::span<const LoadedPair> pairs, const Config& config,
                                 ThreadPool& pool) {
  // Sources may differ in anything, so each is judged by itself.
  std::map<int, std::vector<size_t>> by_source;
  for (size_t i = 0; i < pairs.size(); ++i) by_source[pairs[i].files.source].push_back(i);
  std::vector<Verdict> verdicts(pairs.size());
  for (const auto& [source, numbers] : by_source) {
    std::vector<const LoadedPair*> alike;
    for (const size_t i : numbers) alike.push_back(&pairs[i]);
    std::vector<Verdict> found = FaultFinder(alike, config, pool).run();
    for (size_t i = 0; i < numbers.size(); ++i) verdicts[numbers[i]] = std::move(found[i]);
  }
  judge_duplicates(pairs, verdicts);
  return verdicts;
}

std::optional<double> poor_usual_fit(std::span<const Verdict> verdicts) {
  std::vector<double> fits;
  for (const Verdict& verdict : verdicts) {
    if (verdict.fit && verdict.faults.empty()) fits.push_back(*verdict.fit);
  }
  const double usual = quantile_of(fits, 0.5);
  return !fits.empty() && usual < 0.25 ? std::optional(usual) : std::nullopt;
}

}  // namespace starfeed
