#include "server/loading/load_excerpts.h"

#include <xxhash.h>

#include "server/formats/readers.h"
#include "server/loading/finish_frame.h"
#include "server/loading/large_pair.h"
#include "server/loading/partial_masks.h"
#include "server/loading/read_image.h"
#include "server/loading/read_labels.h"
#include "server/storage/address.h"

namespace starfeed {
namespace {

// Resampling needs all pixels at once.
bool leaves_pixels_remote(const FilePair& files, const Preparation& preparation) {
  return is_remote(files.image) &&
         std::ranges::all_of(preparation.parts,
                             [](const ImagePart& part) { return part.shape == part.box.shape(); });
}

int64_t count_frames_in(std::span<const Excerpt> excerpts, int dimensions) {
  int64_t frames = 0;
  for (const Excerpt& each : excerpts) frames += dimensions == 2 ? each.box.shape()[kZ] : 1;
  return frames;
}

// One file's values for some excerpts.
class ExcerptValues {
 public:
  ExcerptValues(WindowMap map, std::span<const Excerpt> excerpts, const ReadRequest& request,
                const std::function<RawArray(const ReadRequest&)>& read)
      : map_(std::move(map)) {
    std::vector<Window> windows(excerpts.size());
    std::ranges::transform(excerpts, windows.begin(), [&](auto& e) { return map_.window_of(e); });
    parts_ = read_windows(read, request, windows);
  }

  // Moves on to the next excerpt's, and frees the last one's.
  void next(const Excerpt& excerpt) {
    part_ = std::move(parts_[next_++]);
    layout_ = map_.layout_of(excerpt);
  }
  RawValues& values() { return part_.values; }
  const AxisLayout& layout() const { return layout_; }

 private:
  WindowMap map_;
  std::vector<RawArray> parts_;
  size_t next_ = 0;
  RawArray part_;
  AxisLayout layout_;
};

class ExcerptLoader {
 public:
  ExcerptLoader(const AnnotatedPair& files, const Preparation& preparation,
                const LoadLimits& limits, const TakeFrame& take_frame)
      : files_(files),
        pair_(files, preparation.dimensions),
        is_remote_(leaves_pixels_remote(files, preparation)),
        request_{.most_bytes = limits.file_bytes},
        finisher_(files, preparation, limits, count_frames_in(files.excerpts, pair_.dimensions),
                  take_frame),
        judge_(judge_for(files, pair_.reading, pair_.mask, finisher_.warnings)),
        masks_(read(ReadRequest::Role::kMask, pair_.mask_map)) {
    std::vector<Excerpt> small = files.excerpts;
    std::erase_if(small, [&](const Excerpt& each) { return pair_.is_sampled(each); });
    images_.emplace(pair_.image_map, small, request_,
                    std::bind_front(read_image, std::cref(files)));
    if (!files.has_class_image()) return;
    const RawArray header = read_labels(files, ReadRequest::Role::kClasses, pair_.image,
                                        {.with_values = false}, finisher_.warnings);
    const AxisLayout layout =
        read_class_axes(files, pair_.image, header, pair_.reading.mask, pair_.dimensions);
    classes_ = read(ReadRequest::Role::kClasses, {header, layout, pair_.dimensions});
  }

  void load() {
    warn_of_the_rest();
    for (const Excerpt& excerpt : files_.excerpts) {
      masks_.next(excerpt);
      if (classes_) classes_->next(excerpt);
      if (!pair_.is_sampled(excerpt)) images_->next(excerpt);
      for (int i = 0; i < masks_.layout().frame_count(); ++i) load_frame(excerpt, i);
    }
  }

 private:
  ExcerptValues read(ReadRequest::Role role, const WindowMap& map) {
    return {map, files_.excerpts, request_, [&](const ReadRequest& request) {
              return read_labels(files_, role, pair_.image, request, finisher_.warnings);
            }};
  }

  void warn_of_the_rest() {
    if (files_.excerpts[0].kind != Excerpt::Kind::kPartial) return;
    finisher_.warnings.push_back(fmt::format(
        "{} has labels in only {}, so nothing is learnt from the rest: if that is background, set "
        "data.labelled: everything",
        files_.mask.string(), count_of(std::ssize(files_.excerpts), "region")));
  }

  void load_frame(const Excerpt& excerpt, int index) {
    const bool is_flat = pair_.dimensions == 2;
    const SizeCheck check = finisher_.size_check();
    LoadedFrame frame{pair_.mask_map.frame_number(excerpt, index), excerpt.box.lo,
                      pair_.image.voxel_size};
    if (is_flat) frame.origin[kZ] = 0;
    frame.mask = read_frame(files_.mask, masks_.values(), masks_.layout().frame(index),
                            files_.options.ignore_label, check);
    if (excerpt.kind == Excerpt::Kind::kStandIn) {
      frame.mask.ignore_background(std::array{Box{{}, frame.mask.shape}});
    } else if (is_all_ignored(frame.mask)) {
      return;
    }
    find_objects(files_, files_.mask, judge_, check, frame.mask);
    if (classes_) {
      const Mask values = read_frame(files_.classes, classes_->values(),
                                     classes_->layout().frame(index), std::nullopt, check);
      frame.classes = classes_from_image(files_.classes, values, frame.mask);
    }
    add_pixels(excerpt, index, frame);
    finisher_.doubt = judge_.judge_objects(files_.mask, frame.mask, frame.pixels);
    if (excerpt.kind == Excerpt::Kind::kPartial) {
      refuse_flat_objects(files_, frame.pixels, frame.mask, frame.origin);
      ignore_unlabelled_surroundings(frame.pixels, frame.mask);
    }
    finisher_.finish(std::move(frame));
  }

  void add_pixels(const Excerpt& excerpt, int index, LoadedFrame& frame) {
    const Box box = Box::at(frame.origin, frame.mask.shape);
    Pixels& pixels = frame.pixels;
    Pixels& sample = sample_for(excerpt, frame);
    if (pair_.is_sampled(excerpt)) {
      pixels = sample;
      pixels.sample_hash =
          XXH3_64bits_withSeed(&box, sizeof box, *sample.sample_hash + frame.number);
      pixels.is_remote = is_remote_;
      if (!is_remote_) pixels.values = pair_.read_pixels(frame.number, box).values;
    } else {
      pixels = prepare_pixels(files_.image, images_->values(), images_->layout().frame(index),
                              {.divide_by = 1}, files_.options.nan);
      use_normalization(sample.normalization, pixels);
    }
    pixels.warnings = std::exchange(sample.warnings, {});
  }

  // Of all of the frame, as a prediction normalises all of it too. Small planes share one.
  Pixels& sample_for(const Excerpt& excerpt, const LoadedFrame& frame) {
    const WindowMap& map = pair_.image_map;
    Excerpt whole = map.excerpt_of(frame.number, {{}, map.shape()});
    const Vec3 corner = map.excerpt_of(frame.number, Box::at(frame.origin, {})).box.lo;
    if (volume(whole.box.shape()) <= kLargePixels && pair_.dimensions == 2) {
      whole.box.lo[kZ] = excerpt.box.lo[kZ];
      whole.box.hi[kZ] = excerpt.box.hi[kZ];
    }
    const auto [known, is_new] = samples_.try_emplace({whole.time, whole.box.lo, whole.box.hi});
    if (!is_new) return known->second;
    const Buffer<Run> runs = frame.mask.runs();
    const Box on_object = runs.empty() ? Box{{}, {}} : runs[runs.size() / 2].box();
    return known->second = pair_.sample_pixels(whole, on_object.moved(corner).lo);
  }

  const AnnotatedPair& files_;
  const LargePair pair_;
  const bool is_remote_;
  const ReadRequest request_;
  FrameFinisher finisher_;
  MaskJudge judge_;
  ExcerptValues masks_;
  std::optional<ExcerptValues> images_;
  std::optional<ExcerptValues> classes_;
  std::map<std::tuple<int, Vec3, Vec3>, Pixels> samples_;
};

}  // namespace

PairSize measure_excerpts(const AnnotatedPair& files, const Preparation& preparation) {
  const LargePair pair(files, preparation.dimensions);
  const double all = pair.mask_map.times() * static_cast<double>(volume(pair.mask_map.shape()));
  const double channels = pair.image.value_count() / all;
  const auto value_bytes = static_cast<double>(pair.image.value_bytes());
  const auto label_bytes = static_cast<double>(pair.mask.value_bytes());
  PairSize size{0, 0, count_frames_in(files.excerpts, preparation.dimensions), 0};
  if (!pair.image_map.tile_shape()) size.while_loading += all * channels * value_bytes;
  double pixels = 0;
  for (const Excerpt& excerpt : files.excerpts) {
    const auto count = static_cast<double>(volume(excerpt.box.shape()));
    const bool is_left = pair.is_sampled(excerpt) && leaves_pixels_remote(files, preparation);
    const double values = is_left ? 0 : count * channels;
    pixels += count;
    size.has_remote_pixels |= is_left;
    size.kept += values * std::min(value_bytes, 4.0) + 2 * count;
    size.while_loading +=
        values * value_bytes + count * (label_bytes * (files.has_class_image() ? 2 : 1) + 1);
  }
  return size_with_parts(files, preparation.parts, size, pixels, pixels * (4 * channels + 2));
}

void load_excerpts(const AnnotatedPair& files, const Preparation& preparation,
                   const LoadLimits& limits, const TakeFrame& take_frame) {
  ExcerptLoader(files, preparation, limits, take_frame).load();
}

}  // namespace starfeed
