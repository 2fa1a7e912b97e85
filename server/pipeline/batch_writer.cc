#include "server/pipeline/batch_writer.h"

#include <algorithm>
#include <bit>
#include <list>
#include <utility>

#include "kernels/base/half.h"
#include "kernels/encoding/expand.h"
#include "server/augment/reflected_objects.h"

namespace starfeed {
namespace {

static_assert(std::endian::native == std::endian::little, "The protocol is little-endian.");

// Returns the values' bytes, which last as long as `owners`.
template <class Values>
Section keep(Values values, std::vector<std::shared_ptr<const void>>& owners) {
  const auto kept = std::make_shared<Values>(std::move(values));
  owners.push_back(kept);
  return std::as_bytes(std::span(*kept));
}

}  // namespace

// One sample's sections, by their numbers and in the stream's dtype.
class BatchWriter::Sections {
 public:
  Sections(const BatchWriter& writer, const BatchPlan& plan, size_t slot, const Sample& sample)
      : halves_(writer.pipeline_.recipe().dtype == Dtype::kFloat16) {
    const BatchLayout& layout = writer.layout_;
    const Vec3& patch = writer.pipeline_.recipe().patch;
    add_image(sample.image.first(volume(patch) * writer.pipeline_.channels()), patch, layout.crop);
    for (size_t i = 0; i < sample.targets.size(); ++i) {
      for (const auto& values :
           std::span(sample.targets[i].sections).first(layout.target_sections[i]))
        std::visit([&](auto section) { add(section); }, values);
    }
    for (const std::span<const float> extra : sample.extras) add_image(extra, patch, layout.crop);
    if (!layout.has_labels) return;
    expansion::with_width(layout.arrays.back().encoded.value_bytes, [&]<class Id>(Id /*width*/) {
      add_label_runs<Id>(*plan.sources[slot], plan.samples[slot].source, sample.labels);
    });
  }

  std::vector<Section> list{Section()};

 private:
  void add(Section bytes) { list.push_back(bytes); }
  void add(std::span<const float> floats) {
    add(halves_ ? keep(to_halves(floats), owners_) : std::as_bytes(floats));
  }

  void add_image(std::span<const float> values, const Vec3& patch, const Vec3& crop) {
    if (crop == Vec3{}) return add(values);
    const int64_t channels = std::ssize(values) / volume(patch);
    Buffer<float>& middle = cropped_.emplace_back(volume(cropped(patch, crop)) * channels);
    copy_cropped(values.data(), patch, static_cast<int>(channels), crop, middle.data());
    add(middle);
  }

  template <class Id>
  void add_label_runs(const SourceImage& image, const SourceView& view,
                      std::span<const int32_t> labels) {
    std::vector<Id> ids;
    std::vector<uint32_t> lengths;
    Buffer<Run> runs;
    append_runs(labels, 0, 0, runs);
    int done = 0;
    const auto add_until = [&](int end, int64_t id) {
      if (end == done) return;
      ids.push_back(static_cast<Id>(id));
      lengths.push_back(end - std::exchange(done, end));
    };
    for (const Run& run : runs) {
      add_until(run.begin, 0);
      add_until(run.end, id_of(run.label, image, view));
    }
    add_until(static_cast<int>(labels.size()), 0);
    add(keep(std::move(ids), owners_));
    add(keep(std::move(lengths), owners_));
  }

  bool halves_;
  std::list<Buffer<float>> cropped_;
  std::vector<std::shared_ptr<const void>> owners_;
};

BatchWriter::BatchWriter(Pipeline& pipeline, ThreadPool& pool, bool with_labels,
                         ValueType label_type)
    : pipeline_(pipeline),
      pool_(pool),
      layout_(pipeline.recipe(), pipeline.targets(), pipeline.channels(),
              with_labels || (pipeline.targets().empty() && pipeline.split() != Split::kUnlabelled),
              label_type) {
  for (ArrayLayout& array : layout_.arrays) {
    if (!array.make_table) continue;
    std::vector<float> table = array.make_table();
    EncodedArray& encoded = array.encoded;
    encoded.table_rows = table.size() / encoded.encoding.table_channels;
    encoded.table = encoded.value_bytes == sizeof(Half) ? keep(to_halves(table), tables_).data()
                                                        : keep(std::move(table), tables_).data();
  }
}

void BatchWriter::write_dense(const BatchPlan& plan, DenseSlot& slot, StageTimes* times) {
  const std::vector<float*> images = images_in(slot, plan);
  pipeline_.make(plan, {layout_.has_labels, times, images}, [&](size_t i, const Sample& sample) {
    write_dense_sample(plan, i, sample, slot);
  });
}

std::vector<float*> BatchWriter::images_in(const DenseSlot& slot, const BatchPlan& plan) const {
  const bool is_as_rendered = pipeline_.recipe().dtype == Dtype::kFloat32 &&
                              layout_.crop == Vec3{} && !pipeline_.takes_labels();
  const ArrayLayout& image = layout_.arrays.front();
  std::vector<float*> places(plan.samples.size());
  for (size_t i = 0; is_as_rendered && i < places.size(); ++i) {
    places[i] =
        reinterpret_cast<float*>(slot.bytes + image.offset + (plan.first + i) * image.sample_bytes);
  }
  return places;
}

void BatchWriter::write_dense_sample(const BatchPlan& plan, size_t i, const Sample& sample,
                                     DenseSlot& slot) {
  const Sections sections(*this, plan, i, sample);
  const size_t place = plan.first + i;
  for (size_t a = 0; a < layout_.arrays.size(); ++a) {
    const EncodedArray& array = layout_.arrays[a].encoded;
    std::byte* out = slot.bytes + layout_.arrays[a].offset + place * layout_.arrays[a].sample_bytes;
    if (array.encoding.spans == 0 || array.encoding.codes == 0) {
      expand(array, sections.list.data(), out);
      continue;
    }
    const Span all{0, static_cast<uint32_t>(array.pixels)};
    std::vector<Span>& nonzero = slot.nonzero[place].try_emplace(a, 1, all).first->second;
    constexpr int64_t kValuesPerTask = 1 << 21;
    const int64_t grain = 1 + kValuesPerTask / static_cast<int64_t>(array.channels);
    pool_.parallel_for(all.length, grain, [&](int64_t begin, int64_t end) {
      expand_coded_spans(array, sections.list.data(), nonzero, begin, end, out);
    });
    const auto spans = values_in<Span>(sections.list[array.encoding.spans]);
    nonzero.assign(spans.begin(), spans.end());
  }
}

PackedSample BatchWriter::pack_sample(const BatchPlan& plan, size_t i, const Sample& sample) const {
  const Sections sections(*this, plan, i, sample);
  size_t bytes = 0;
  for (const Section& section : sections.list) bytes += round_up<size_t>(section.size(), 8);
  PackedSample packed;
  packed.bytes.resize(bytes);
  char* next = packed.bytes.data();
  for (const Section& section : std::span(sections.list).subspan(1)) {
    packed.section_bytes.push_back(section.size());
    next = std::copy_n(reinterpret_cast<const char*>(section.data()), section.size(), next);
    next = std::fill_n(next, -section.size() % 8, 0);
  }
  return packed;
}

}  // namespace starfeed
