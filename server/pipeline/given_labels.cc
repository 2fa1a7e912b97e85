#include "server/pipeline/given_labels.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "server/augment/reflected_objects.h"
#include "server/common/errors.h"

namespace starfeed {
namespace {

Mask decode(const GivenLabels& labels, const Vec3& patch) {
  const uint64_t pixels =
      std::accumulate(labels.lengths.begin(), labels.lengths.end(), uint64_t{0});
  if (labels.ids.size() != labels.lengths.size() || pixels != static_cast<uint64_t>(volume(patch)))
    throw DataError("the labels' runs do not fill the patch: send one id per pixel of patch_size.");
  // The runs' ids are coded as if each were a pixel, and only the narrow codes are spread out.
  Buffer<int64_t> ids;
  for (size_t run = 0; run < labels.ids.size(); ++run) {
    if (labels.lengths[run] > 0) ids.push_back(labels.ids[run]);
  }
  const AxisLayout row = AxisLayout::plain({1, 1, static_cast<int>(ids.size())}, 1);
  Mask mask = encode_mask("the labels", std::move(ids), row);
  mask.shape = patch;
  std::visit(
      [&]<class Codes>(Codes& by_run) {
        Codes all(pixels);
        auto next = all.begin();
        auto code = by_run.begin();
        for (const uint32_t length : labels.lengths) {
          if (length > 0) next = std::fill_n(next, length, *code++);
        }
        by_run = std::move(all);
      },
      mask.codes);
  return mask;
}

// An image may have far more objects than a patch.
ClassesById classes_in(const SourceImage& original, const Reflections* reflections,
                       const Mask& mask) {
  ClassesById wanted;
  ClassesById found;
  for (const int64_t id : mask.ids) wanted[id] = 0;
  for (size_t code = 1; code < original.mask.ids.size(); ++code) {
    const int64_t id = original.mask.ids[code];
    if (wanted.contains(id)) found[id] = original.classes.by_code[code];
  }
  for (size_t i = 0; reflections != nullptr && i < reflections->originals.size(); ++i) {
    const int64_t id = reflections->first_id + static_cast<int64_t>(i);
    if (wanted.contains(id)) found[id] = original.classes.by_code[reflections->originals[i]];
  }
  return found;
}

ObjectClasses classes_of(const Mask& mask, const ClassesById& classes, int class_count,
                         const SourceImage* original) {
  ObjectClasses result{"", {kNoClass}};
  for (size_t code = 1; code < mask.ids.size(); ++code) {
    const int64_t id = mask.ids[code];
    const auto found = classes.find(id);
    if (found == classes.end() && original != nullptr) {
      throw DataError(
          "{} has no id {}, so its class is not known: have the augmenter keep the ids.",
          original->name, id);
    }
    if (found == classes.end())
      throw DataError("classes lacks id {}: add it, with None if it is unknown.", id);
    if (found->second < kNoClass || found->second > class_count) {
      throw DataError("id {} has the class {}, but n_classes is {}: correct one of the two.", id,
                      found->second, class_count);
    }
    result.by_code.push_back(found->second);
  }
  return result;
}

}  // namespace

SourceImage source_of(const GivenLabels& labels, const Recipe& recipe, const SourceImage& original,
                      const Reflections* reflections) {
  Mask mask = decode(labels, recipe.patch);
  ObjectClasses classes;
  if (recipe.class_count > 0 && labels.classes) {
    classes = classes_of(mask, *labels.classes, recipe.class_count, nullptr);
  } else if (recipe.class_count > 0 && !original.classes.by_code.empty()) {
    classes =
        classes_of(mask, classes_in(original, reflections, mask), recipe.class_count, &original);
  } else if (recipe.class_count > 1) {
    throw ConfigError(
        "n_classes is above 1, but nothing gives the objects' classes: set data.classes in the "
        "config, or send them with the labels.");
  }
  return make_label_source(std::move(mask), std::move(classes), recipe.dimensions);
}

bool has_holes_in(const SourceImage& image, const Box& box) {
  return std::ranges::any_of(image.places, [&](const ObjectPlace& place) {
    return place.has_holes != 0 && !place.box.intersect(box).empty();
  });
}

std::shared_ptr<SourceImage> source_if_unchanged(const GivenLabels& labels, const Recipe& recipe,
                                                 const SourceImage& original,
                                                 const SourceView& view,
                                                 std::span<const int32_t> marked) {
  GivenLabels filled;
  const auto* next = marked.data();
  for (size_t run = 0; run < labels.ids.size(); ++run) {
    for (const auto* end = next + labels.lengths[run]; next != end;) {
      const int32_t label = *next;
      const int64_t id = id_of(without_mark(label), original, view);
      if ((is_hole(label) ? 0 : id) != std::max<int64_t>(labels.ids[run], -1)) return nullptr;
      const auto* after = std::find_if(next, end, [&](int32_t other) { return other != label; });
      filled.ids.push_back(id);
      filled.lengths.push_back(after - std::exchange(next, after));
    }
  }
  auto source =
      std::make_shared<SourceImage>(source_of(filled, recipe, original, view.reflections.get()));
  const int32_t ignore = source->mask.ignore_code();
  source->mask.widen_for(3 * ignore);
  std::visit(
      [&]<class Code>(Buffer<Code>& codes) {
        for (size_t i = 0; i < codes.size(); ++i) {
          if (is_hole(marked[i])) codes[i] = static_cast<Code>(codes[i] % ignore + 2 * ignore);
        }
      },
      source->mask.codes);
  source->hash = XXH3_64bits_withSeed(marked.data(), marked.size_bytes(), source->hash);
  return source;
}

}  // namespace starfeed
