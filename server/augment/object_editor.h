// The object steps. They change a copy of the part of the source that a patch shows, which either
// back end then reads as it would any image.
#pragma once

#include <memory>
#include <span>

#include "server/augment/step_random.h"
#include "server/image/source_image.h"

namespace starfeed {

// The training objects that no edge of their image cuts, from the sources of one kind.
class PasteSource {
 public:
  struct Object {
    const SourceImage* image;
    int32_t code;
  };

  PasteSource() = default;
  // The images must outlive it. Throws ConfigError if they have no such object.
  PasteSource(std::span<const SourceImage> images, const Recipe& recipe, ImageKind kind);

  Object pick(Random& random) const;

 private:
  double class_balance_ = 0;
  std::vector<Object> objects_;                     // By class.
  std::vector<std::pair<size_t, size_t>> classes_;  // Where each class from 1 on starts and ends.
};

// For one sample. It copies nothing until a step changes something. All may throw DataError.
class ObjectEditor {
 public:
  // `box` is what the patch can show of the image, and objects are pasted into `window`.
  ObjectEditor(const SourceImage& image, const Box& box, const Box& window,
               const PasteSource& paste_source)
      : image_(image), box_(box), window_(window.intersect(box)), paste_source_(paste_source) {}

  void apply(const Step& step, StepRandom& rng);

  // The pasted objects' ids count up from the image's first_new_id().
  int64_t pasted() const { return pasted_; }

  // The box as an image of its own, or null if it is unchanged.
  std::shared_ptr<SourceImage> finish() &&;

 private:
  struct Object {
    int64_t id;
    int32_t class_number;
    ObjectPlace place;  // Its box is in the image's coordinates.
    int64_t hidden = 0;
  };
  struct Stamp;

  void copy_source();
  void scale_objects(const ObjectIntensityStep& step, StepRandom& rng);
  void paste_one(Random& random);
  bool may_paste(const Stamp& stamp, const Vec3& origin) const;
  void paste(const Stamp& stamp, const Vec3& origin, int32_t label);
  int64_t index_of(const Vec3& origin, const Vec3& offset) const;

  const SourceImage& image_;
  const Box box_;
  const Box window_;
  const PasteSource& paste_source_;
  Buffer<float> values_;         // Normalised.
  Buffer<int32_t> labels_;       // As a patch's, with all marks.
  std::vector<Object> objects_;  // By label.
  int64_t pasted_ = 0;
  int64_t first_new_id_ = 0;  // Once one is pasted.
};

}  // namespace starfeed
