// Lists the grid's foreground, so that later kernels and the bus deal with nothing else.

// Leaves the labels with open holes and no marks, for the other targets. `filled` keeps the cut
// marks. One work-item per pixel.
KERNEL fill_holes(Patch patch, __global int* labels, __global int* filled) {
  if (get_global_id(0) >= patch->pixels) return;
  const size_t here = get_global_id(1) * patch->pixels + get_global_id(0);
  const int label = labels[here];
  const int hole = marks_of(label) & kHoleMark;
  filled[here] = label - hole;
  labels[here] = hole != 0 ? 0 : without_mark(label);
}

// marks: [sample][foreground, ignored][word], one bit per point. One work-item per point.
KERNEL mark_points(Patch patch, int star_at, __global const int* labels, __global uchar* results,
                   ulong marks_at) {
  __global uint* marks = RESULT(uint, marks_at);
  __local uint words[2 * kGroupSize / 32];
  const Star star = (Star)ints_at(patch, star_at);
  const int item = get_local_id(0);
  const int point = get_global_id(0);
  if (item < 2 * kGroupSize / 32) words[item] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);

  if (point < volume_of(star->points)) {
    int at[3];
    unflatten(star->points, point, at);
    for (int axis = 0; axis < 3; ++axis) at[axis] = at[axis] * star->grid[axis] + star->crop[axis];
    const int label = labels[get_global_id(1) * volume_of(star->patch) +
                             flatten(star->patch, at[0], at[1], at[2])];
    const uint bit = 1u << (item % 32);
    if (label > 0) atomic_or(&words[2 * (item / 32)], bit);
    if (label < 0) atomic_or(&words[2 * (item / 32) + 1], bit);
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  if (item < 2 * kGroupSize / 32) {
    marks[(2 * get_global_id(1) + item % 2) * star->mark_words +
          get_group_id(0) * (kGroupSize / 32) + item / 2] = words[item];
  }
}

// ranks: [sample][word], the foreground before each word. One work-group per sample.
KERNEL rank_words(Patch patch, int star_at, __global uchar* results, ulong marks_at,
                  ulong counts_at, __global uint* ranks) {
  __local uint sums[kGroupSize];
  __global const uint* marks = RESULT(uint, marks_at);
  __global struct SampleCounts* counts = RESULT(struct SampleCounts, counts_at);
  const int words = ((Star)ints_at(patch, star_at))->mark_words;
  const size_t sample = get_global_id(1);
  const int item = get_local_id(0);
  const int share = (words + kGroupSize - 1) / kGroupSize;
  const int begin = min(item * share, words);
  const int end = min(begin + share, words);
  marks += 2 * sample * words;

  uint sum = 0;
  for (int word = begin; word < end; ++word) sum += popcount(marks[word]);
  sums[item] = sum;
  barrier(CLK_LOCAL_MEM_FENCE);

  uint rank = 0;
  for (int earlier = 0; earlier < item; ++earlier) rank += sums[earlier];
  for (int word = begin; word < end; ++word) {
    ranks[sample * words + word] = rank;
    rank += popcount(marks[word]);
  }
  if (item == kGroupSize - 1) {
    counts[sample].foreground = rank;
    counts[sample].is_wide = 0;
  }
}

// points: [sample][rank]. One work-item per point.
KERNEL list_points(Patch patch, int star_at, __global uchar* results, ulong marks_at,
                   ulong counts_at, __global const uint* ranks, __global int* points) {
  const Star star = (Star)ints_at(patch, star_at);
  const size_t sample = get_global_id(1);
  const int point = get_global_id(0);
  if (point == 0) {
    __global struct SampleCounts* counts = RESULT(struct SampleCounts, counts_at);
    uint total = 0;
    for (size_t other = 0; other < get_global_size(1); ++other) {
      if (other == sample) counts[sample].before = total;
      total += counts[other].foreground;
    }
    counts[sample].total = total;
  }
  const uint word = RESULT(uint, marks_at)[2 * sample * star->mark_words + point / 32];
  const uint bit = 1u << (point % 32);
  if ((word & bit) == 0) return;
  const uint rank = ranks[sample * star->mark_words + point / 32] + popcount(word & (bit - 1));
  points[sample * volume_of(star->points) + rank] = point;
}

// picked: [sample][point]. One work-item per point.
KERNEL pick_class_labels(Patch patch, int star_at, __global const int* labels,
                         __global uchar* results, ulong picked_at) {
  __global int* picked = RESULT(int, picked_at);
  const Star star = (Star)ints_at(patch, star_at);
  const size_t sample = get_global_id(1);
  const int point = get_global_id(0);
  if (point >= volume_of(star->points)) return;
  int at[3];
  unflatten(star->points, point, at);
  for (int axis = 0; axis < 3; ++axis)
    at[axis] = ints_at(patch, star->class_pixels_at[axis])[at[axis]];
  picked[sample * volume_of(star->points) + point] =
      labels[sample * volume_of(star->patch) + flatten(star->patch, at[0], at[1], at[2])];
}
