#include "server/augment/object_editor.h"

#include <xxhash.h>

#include <algorithm>
#include <unordered_map>

#include "kernels/base/cancellation.h"
#include "server/augment/reflected_objects.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

int32_t class_of(const SourceImage& image, int32_t code) {
  return image.classes.by_code.empty() ? 1 : image.classes.by_code[code];
}

bool is_whole(const SourceImage& image, int32_t code) {
  const Box& box = image.places[code].box;
  for (int axis = 0; axis < 3; ++axis) {
    const int size = image.mask.shape[axis];
    if ((size > 1 || axis != kZ) && (box.lo[axis] == 0 || box.hi[axis] == size)) return false;
  }
  return true;
}

Buffer<float> normalised(const Region& part, const Box& box) {
  const Vec3 shape = box.shape();
  const size_t channels = part.view.channels();
  std::vector<float> offsets(shape[kX] * channels);
  std::vector<float> ranges(offsets.size());
  for (size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] = part.view.normalization[i % channels].offset;
    ranges[i] = part.view.normalization[i % channels].range;
  }
  Buffer<float> values(volume(shape) * channels);
  float* to = values.data();
  std::visit(
      [&](const auto* stored) {
        for_each_pixel({box.lo, {box.hi[kZ], box.hi[kY], box.lo[kX] + 1}}, [&](const Vec3& row) {
          const auto* from = stored + part.index_of(row) * channels;
          for (size_t i = 0; i < offsets.size(); ++i)
            to[i] = (static_cast<float>(from[i]) - offsets[i]) / ranges[i];
          to += offsets.size();
        });
      },
      part.view.pixels);
  return values;
}

}  // namespace

PasteSource::PasteSource(std::span<const SourceImage> images, const Recipe& recipe, ImageKind kind)
    : class_balance_(recipe.sampling.class_balance) {
  for (const SourceImage& image : images) {
    if (recipe.facts.kind_of(image.source) != kind) continue;
    for (int32_t code = 1; code <= image.mask.object_count(); ++code) {
      const bool fits = fits_within(image.places[code].box.shape(), recipe.patch);
      if (fits && is_whole(image, code)) objects_.push_back({&image, code});
    }
  }
  if (objects_.empty()) {
    throw ConfigError(
        "paste_objects has nothing to paste, as no training object both fits patch_size and is "
        "clear of its image's edges: remove the step.");
  }
  const auto class_of_object = [](const Object& object) {
    return class_of(*object.image, object.code);
  };
  std::stable_sort(objects_.begin(), objects_.end(), [&](const Object& a, const Object& b) {
    return class_of_object(a) < class_of_object(b);
  });
  for (size_t i = 0; i < objects_.size(); ++i) {
    if (class_of_object(objects_[i]) < 1) continue;
    if (classes_.empty() || class_of_object(objects_[i]) != class_of_object(objects_[i - 1]))
      classes_.emplace_back(i, i);
    ++classes_.back().second;
  }
}

PasteSource::Object PasteSource::pick(Random& random) const {
  const auto [begin, end] = !classes_.empty() && random.chance(class_balance_)
                                ? classes_[random.below(classes_.size())]
                                : std::pair(size_t{0}, objects_.size());
  return objects_[begin + random.below(end - begin)];
}

// An object with its marked holes and a rim of one pixel in Y and X, flipped at random.
struct ObjectEditor::Stamp {
  struct Pixel {
    Vec3 offset;
    int64_t source;  // Its place among `values`.
    float opacity;
    bool is_inside;
    int32_t mark;
  };

  Stamp(const PasteSource::Object& object, Random& random) {
    Box box = object.image->places[object.code].box;
    for (const int axis : {kY, kX}) {
      --box.lo[axis];
      ++box.hi[axis];
    }
    shape = box.shape();
    Region part = object.image->region(box);
    part.view.hole_mark = kHoleMark;
    values = normalised(part, box);
    std::vector<int32_t> labels;
    labels.reserve(volume(shape));
    for_each_pixel(box, [&](const Vec3& at) { labels.push_back(part.label_at(at)); });
    const auto is_inside = [&](int64_t index) {
      return without_mark(labels[index]) == object.code;
    };
    const uint64_t flips = random.below(4);
    for_each_pixel({{}, shape}, [&](const Vec3& at) {
      int neighbours = 0;
      const Box around = Box::at({at[kZ], at[kY] - 1, at[kX] - 1}, {1, 3, 3});
      for_each_pixel(around.intersect({{}, shape}), [&](const Vec3& next) {
        neighbours += is_inside(flat_index(shape, next[kZ], next[kY], next[kX])) ? 1 : 0;
      });
      if (neighbours == 0) return;
      const int64_t index = flat_index(shape, at[kZ], at[kY], at[kX]);
      const float share = static_cast<float>(neighbours) / 9;
      // A thin object must not fade away.
      pixels.push_back({{at[kZ], (flips & 1) != 0 ? shape[kY] - 1 - at[kY] : at[kY],
                         (flips & 2) != 0 ? shape[kX] - 1 - at[kX] : at[kX]},
                        index,
                        is_inside(index) ? std::max(share, 2.0F / 3) : std::min(share, 1.0F / 3),
                        is_inside(index),
                        marks_of(labels[index])});
    });
  }

  Vec3 shape{};
  Buffer<float> values;
  std::vector<Pixel> pixels;
};

void ObjectEditor::apply(const Step& step, StepRandom& rng) {
  if (!rng.random.chance(step.chance) || window_.empty()) return;
  if (const auto* scaling = std::get_if<ObjectIntensityStep>(&step.kind))
    return scale_objects(*scaling, rng);
  for (int left = rng.integer(std::get<PasteObjectsStep>(step.kind).count); left > 0; --left)
    paste_one(rng.random);
}

// The labels count from 1 again, so that no cost depends on the objects of the whole image.
void ObjectEditor::copy_source() {
  if (!objects_.empty()) return;
  Region part = image_.region(box_);
  part.view.cut_mark = kCutMark;
  part.view.hole_mark = kHoleMark;
  values_ = normalised(part, box_);
  labels_.resize(volume(box_.shape()));
  objects_.push_back({0, kNoClass, {}});
  std::unordered_map<int32_t, int32_t> new_labels;
  const auto new_label = [&](int32_t label) {
    if (label <= 0) return label;
    const int32_t code = without_mark(label);
    const auto [entry, is_new] = new_labels.try_emplace(code, objects_.size());
    if (is_new)
      objects_.push_back({image_.mask.ids[code], class_of(image_, code), image_.places[code]});
    return entry->second + (label - code);
  };
  int32_t* to = labels_.data();
  std::visit(
      [&](const auto* codes) {
        for_each_pixel(
            {box_.lo, {box_.hi[kZ], box_.hi[kY], box_.lo[kX] + 1}}, [&](const Vec3& row) {
              const auto* run = codes + part.index_of(row);
              for (const auto* end = run + box_.shape()[kX]; run != end;) {
                const auto* next = std::find_if(run, end, [&](auto code) { return code != *run; });
                to = std::fill_n(to, next - run, new_label(part.view.patch_label(*run)));
                run = next;
              }
            });
      },
      part.view.labels);
}

void ObjectEditor::scale_objects(const ObjectIntensityStep& step, StepRandom& rng) {
  copy_source();
  const double share = rng.number(step.share);
  std::vector<float> factors(objects_.size(), 1);
  for (float& factor : std::span(factors).subspan(1)) {
    if (rng.random.chance(share)) factor = rng.value(step.scale);
  }
  const size_t channels = image_.channels();
  for (size_t c = 0; c < channels; ++c) {
    if (!step.channels.empty() && std::count(step.channels.begin(), step.channels.end(), c) == 0)
      continue;
    for (size_t i = 0; i < labels_.size(); ++i) {
      if (labels_[i] <= 0 || is_hole(labels_[i])) continue;
      float& value = values_[i * channels + c];
      value = std::clamp(value * factors[without_mark(labels_[i])], -kLargestValue, kLargestValue);
    }
  }
}

void ObjectEditor::paste_one(Random& random) {
  throw_if_cancelled();
  const PasteSource::Object object = paste_source_.pick(random);
  const Stamp stamp(object, random);
  const Vec3 room = window_.shape();
  if (!fits_within(stamp.shape, room)) return;
  copy_source();
  constexpr int kTries = 16;
  for (int i = 0; i < kTries; ++i) {
    Vec3 origin = window_.lo;
    for (int axis = 0; axis < 3; ++axis)
      origin[axis] += static_cast<int>(random.below(room[axis] - stamp.shape[axis] + 1));
    if (!may_paste(stamp, origin)) continue;
    paste(stamp, origin, static_cast<int32_t>(objects_.size()));
    if (pasted_ == 0) first_new_id_ = first_new_id(image_.mask);
    ObjectPlace place = object.image->places[object.code];
    place.box = Box::at(origin, stamp.shape);
    objects_.push_back({first_new_id_ + pasted_++, class_of(*object.image, object.code), place});
    return;
  }
}

int64_t ObjectEditor::index_of(const Vec3& origin, const Vec3& offset) const {
  return flat_index(box_.shape(), origin[kZ] + offset[kZ] - box_.lo[kZ],
                    origin[kY] + offset[kY] - box_.lo[kY], origin[kX] + offset[kX] - box_.lo[kX]);
}

// It may neither hide over half of an object, nor lie for over half within others.
bool ObjectEditor::may_paste(const Stamp& stamp, const Vec3& origin) const {
  std::unordered_map<int32_t, int64_t> hidden;
  int64_t on_background = 0;
  for (const Stamp::Pixel& pixel : stamp.pixels) {
    const int32_t label = without_mark(labels_[index_of(origin, pixel.offset)]);
    if (label == kIgnoreLabel) return false;
    if (!pixel.is_inside) continue;
    on_background += label == 0 ? 1 : -1;
    if (label > 0 && 2 * (++hidden[label] + objects_[label].hidden) > objects_[label].place.pixels)
      return false;
  }
  return on_background >= 0;
}

void ObjectEditor::paste(const Stamp& stamp, const Vec3& origin, int32_t label) {
  const int64_t channels = image_.channels();
  for (const Stamp::Pixel& pixel : stamp.pixels) {
    const int64_t index = index_of(origin, pixel.offset);
    for (int64_t c = 0; c < channels; ++c) {
      float& value = values_[index * channels + c];
      value =
          (1 - pixel.opacity) * value + pixel.opacity * stamp.values[pixel.source * channels + c];
    }
    if (!pixel.is_inside) continue;
    ++objects_[without_mark(labels_[index])].hidden;
    labels_[index] = label + pixel.mark;
  }
}

std::shared_ptr<SourceImage> ObjectEditor::finish() && {
  if (objects_.empty()) return nullptr;
  auto edited = std::make_shared<SourceImage>();
  edited->name = image_.name;
  edited->frame = image_.frame;
  edited->source = image_.source;
  for (int axis = 0; axis < 3; ++axis) edited->origin[axis] = image_.origin[axis] + box_.lo[axis];
  edited->mask.shape = box_.shape();
  for (const Object& object : objects_) {
    edited->mask.ids.push_back(object.id);
    ObjectPlace& place = edited->places.emplace_back(object.place);
    for (Vec3* corner : {&place.box.lo, &place.box.hi}) {
      for (int axis = 0; axis < 3; ++axis) (*corner)[axis] -= box_.lo[axis];
    }
    if (!image_.classes.by_code.empty()) edited->classes.by_code.push_back(object.class_number);
  }
  const int32_t ignore = edited->mask.ignore_code();
  Buffer<uint32_t> codes(labels_.size());
  for (size_t i = 0; i < codes.size(); ++i) {
    const int32_t label = labels_[i];
    codes[i] = label == kIgnoreLabel ? ignore
               : is_hole(label)      ? label - kHoleMark + 2 * ignore
               : label >= kCutMark   ? label - kCutMark + ignore
                                     : label;
  }
  edited->hash = XXH3_64bits_withSeed(&box_, sizeof box_, image_.hash);
  edited->hash = XXH3_64bits_withSeed(codes.data(), codes.size() * sizeof codes[0], edited->hash);
  edited->hash = XXH3_64bits_withSeed(values_.data(), values_.size() * sizeof(float), edited->hash);
  edited->mask.codes = std::move(codes);
  edited->pixels = {std::move(values_), std::vector<Normalization>(image_.channels())};
  return edited;
}

}  // namespace starfeed
