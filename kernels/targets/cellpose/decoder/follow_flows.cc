// Cellpose takes 200 steps for every pixel. Here a pixel takes a few, and then jumps as far as the
// pixel under it has come. That doubles its way in each round.
#include "kernels/targets/cellpose/decoder/follow_flows.h"

#include <bitset>
#include <numeric>
#include <vector>

#include "kernels/base/float4.h"
#include "kernels/base/in_parallel.h"

namespace starfeed::cellpose {
namespace {

constexpr int kGrain = 512;
constexpr int kFirstSteps = 4;
constexpr int kStepsAfterJump = 2;
constexpr int kRounds = 5;  // They stand for 190 steps.
// For long cells, a pixel goes on for as long as it makes this much way in a round.
constexpr float kUnderWay = 16;
constexpr int kMostRounds = 12;

// As in Cellpose: a sink is the busiest pixel within 2, with over 10 arrivals. It takes in the
// pixels with over 2 that lie within 5 steps.
constexpr int kMargin = 2;
constexpr int kSinkArrivals = 10;
constexpr int kRimArrivals = 2;
constexpr int kSinkReach = 5;

// An image of integers with a margin of zeros. Positions count from the margin's corner.
template <int kDimensions>
struct Padded {
  static constexpr Vec3 kFirst{kDimensions == 3 ? kMargin : 0, kMargin, kMargin};

  explicit Padded(const Vec3& inner)
      : shape(Box{{}, inner}.grown(kFirst).shape()), values(volume(shape)) {}

  int64_t index(Int4 at) const {
    return flat_index(shape, kDimensions == 3 ? at[kZ] : 0, at[kY], at[kX]);
  }
  static Box within(int reach) {
    return Box::at({}, {1, 1, 1}).grown({kDimensions == 3 ? reach : 0, reach, reach});
  }

  Vec3 shape;
  std::vector<int32_t> values;
};

// Calls visit(number, position) for each of the pixels.
template <class Visit>
void for_each_of(const Foreground& in, const Visit& visit) {
  Vec3 at{};
  int64_t row = 0;
  for (int i = 0; i < std::ssize(in.pixels); ++i) {
    for (; in.pixels[i] >= row + in.shape[kX]; row += in.shape[kX])
      at = at[kY] + 1 < in.shape[kY] ? Vec3{at[kZ], at[kY] + 1, 0} : Vec3{at[kZ] + 1, 0, 0};
    at[kX] = static_cast<int>(in.pixels[i] - row);
    visit(i, at);
  }
}

// The index in `image` at which each pixel ends.
template <int kDimensions>
std::vector<int64_t> follow(const Foreground& in, int threads, Padded<kDimensions>& image) {
  const int count = static_cast<int>(in.pixels.size());
  const Float4 first = as_floats(image.kFirst);
  const Float4 last = first + as_floats(in.shape) - Float4{1, 1, 1, 0};
  // These count from 1, as the image of their numbers does. So the background has no flow.
  std::vector<Float4> flows(count + 1);
  std::vector<Float4> positions(count + 1);
  for_each_of(in, [&](int i, const Vec3& pixel) {
    positions[i + 1] = first + as_floats(pixel);
    image.values[image.index(truncated(positions[i + 1]))] = i + 1;
    const float* flow = in.flows + int64_t{i} * kDimensions;
    flows[i + 1] =
        Float4{kDimensions == 3 ? flow[0] : 0, flow[kDimensions - 2], flow[kDimensions - 1], 0};
  });

  const auto flow_at = [&](Float4 position) {
    const Int4 corner = truncated(position);
    const Float4 share = position - as_floats(corner);
    const auto mix = [](Float4 a, Float4 b, float of_b) { return a + (b - a) * of_b; };
    const auto in_plane = [&](const int32_t* above) {
      const int32_t* below = above + image.shape[kX];
      return mix(mix(flows[above[0]], flows[above[1]], share[kX]),
                 mix(flows[below[0]], flows[below[1]], share[kX]), share[kY]);
    };
    const int32_t* at = &image.values[image.index(corner)];
    if (kDimensions == 2) return in_plane(at);
    return mix(in_plane(at), in_plane(at + flat_index(image.shape, 1, 0, 0)), share[kZ]);
  };
  const auto inside = [&](Float4 position) { return lowest(highest(position, first), last); };
  // Each step waits for the one before, so the pixels take turns.
  const auto take_steps = [&](std::span<Float4> some, int steps) {
    for (int step = 0; step < steps; ++step) {
      for (Float4& position : some) position = inside(position + flow_at(position));
    }
  };

  in_parallel(1, count + 1, kGrain, threads, [&](int begin, int end) {
    take_steps({&positions[begin], static_cast<size_t>(end - begin)}, kFirstSteps);
  });
  std::vector<Float4> next = positions;
  const auto is_under_way = [&](int i) {
    const Float4 way = (positions[i] - next[i]) * (positions[i] - next[i]);
    return way[kZ] + way[kY] + way[kX] > kUnderWay * kUnderWay;
  };
  const auto jump = [&](int begin, int end) {
    for (int i = begin; i < end; ++i) {
      const Int4 pixel = truncated(positions[i] + 0.5F);
      const int under = image.values[image.index(pixel)];
      // It keeps its place within the pixel, or weak flows would never move it.
      next[i] =
          under == 0 ? positions[i] : inside(positions[under] + (positions[i] - as_floats(pixel)));
    }
    take_steps({&next[begin], static_cast<size_t>(end - begin)}, kStepsAfterJump);
  };
  for (int round = 0; round < kRounds; ++round) {
    in_parallel(1, count + 1, kGrain, threads, jump);
    positions.swap(next);
  }
  std::vector<int> under_way(count);
  std::iota(under_way.begin(), under_way.end(), 1);
  for (int round = kRounds; round < kMostRounds; ++round) {
    std::erase_if(under_way, [&](int i) { return !is_under_way(i); });
    in_parallel(0, static_cast<int>(under_way.size()), kGrain, threads, [&](int begin, int end) {
      for (int k = begin; k < end; ++k) jump(under_way[k], under_way[k] + 1);
    });
    for (const int i : under_way) std::swap(positions[i], next[i]);
  }
  std::vector<int64_t> ends(count);
  for (int i = 0; i < count; ++i) ends[i] = image.index(truncated(positions[i + 1] + 0.5F));
  return ends;
}

// Replaces the arrivals at each sink by minus its number, and returns the number of sinks.
template <int kDimensions>
int mark_sinks(std::vector<int64_t> busy, Padded<kDimensions>& arrivals) {
  std::vector<int32_t>& values = arrivals.values;
  const auto beside = [&](int64_t at, const Vec3& offset) -> int32_t& {
    return values[at + flat_index(arrivals.shape, offset[kZ], offset[kY], offset[kX])];
  };
  std::erase_if(busy, [&](int64_t at) {
    const auto sum_within = [&](int reach) {
      int64_t sum = 0;
      for_each_pixel(arrivals.within(reach), [&](const Vec3& by) { sum += beside(at, by); });
      return sum;
    };
    // A small object's arrivals may straddle several pixels. Then there are none further out.
    if (values[at] <= kSinkArrivals) {
      const int64_t near = sum_within(1);
      if (near <= kSinkArrivals || near < sum_within(kMargin)) return true;
    }
    int32_t most = 0;
    for_each_pixel(arrivals.within(kMargin),
                   [&](const Vec3& offset) { most = std::max(most, beside(at, offset)); });
    return most > values[at];
  });
  std::ranges::stable_sort(busy, std::greater(), [&](int64_t at) { return values[at]; });

  constexpr int kSide = 2 * kSinkReach + 1;
  int count = 0;
  std::vector<Vec3> reached;
  for (const int64_t sink : busy) {
    // One that a busier sink has taken in is a part of that.
    const int32_t mark = values[sink] < 0 ? values[sink] : -++count;
    std::bitset<size_t{kSide} * kSide * kSide> is_reached;
    const auto reach = [&](const Vec3& at) {
      const size_t bit = flat_index({kSide, kSide, kSide}, at[kZ] + kSinkReach, at[kY] + kSinkReach,
                                    at[kX] + kSinkReach);
      int32_t& value = beside(sink, at);
      if (is_reached[bit] || (value >= 0 && value <= kRimArrivals)) return;
      is_reached[bit] = true;
      reached.push_back(at);
      if (value > 0) value = mark;
    };
    reached.clear();
    reach({});
    for (size_t done = 0, step = 0; step < kSinkReach; ++step) {
      for (const size_t end = reached.size(); done < end; ++done) {
        for_each_pixel(arrivals.within(1), [&, from = reached[done]](const Vec3& by) {
          reach({from[kZ] + by[kZ], from[kY] + by[kY], from[kX] + by[kX]});
        });
      }
    }
  }
  return count;
}

template <int kDimensions>
int decode_in(const Foreground& foreground, int64_t least_area, int threads, int32_t* labels,
              Sums* sums) {
  Padded<kDimensions> image(foreground.shape);
  std::vector<int64_t> ends = follow(foreground, threads, image);
  std::ranges::fill(image.values, 0);
  std::vector<int64_t> busy;
  for (const int64_t end : ends) {
    if (++image.values[end] == kRimArrivals + 1) busy.push_back(end);
  }
  std::vector<int32_t> label_of(mark_sinks(std::move(busy), image) + 1);
  std::vector<int64_t> areas(label_of.size());
  for (int64_t& end : ends) ++areas[end = std::max(-image.values[end], 0)];
  int32_t count = 0;
  for_each_of(foreground, [&](int i, const Vec3& pixel) {
    const int64_t sink = ends[i];
    if (sink == 0 || areas[sink] < least_area) return;
    if (label_of[sink] == 0) label_of[sink] = ++count;
    Sums& own = sums[(labels[foreground.pixels[i]] = label_of[sink]) - 1];
    own.area += 1;
    own.probability += foreground.probabilities[i];
    for (int axis = 0; axis < 3; ++axis) own.position[axis] += pixel[axis];
  });
  return count;
}

}  // namespace

int decode(const Foreground& foreground, int64_t least_area, int threads, int32_t* labels,
           Sums* sums) {
  return (foreground.dimensions == 2 ? decode_in<2> : decode_in<3>)(foreground, least_area, threads,
                                                                    labels, sums);
}

}  // namespace starfeed::cellpose
