// For shape completion: clears the connected components that an edge cuts, by union-find with
// atomic minima (Playne and Hawick 2018). One work-item per pixel of a 2D patch.
//
// parents: [sample][pixel]. A parent precedes its child, and kEdge is the root of all that is cut.
enum { kEdge = -1 };

KERNEL seed_components(Patch patch, __global const int* labels, __global int* parents) {
  __global const int* shape = patch->shape;
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  const size_t here = get_global_id(1) * patch->pixels + pixel;
  const int y = pixel / shape[2];
  const int x = pixel % shape[2];
  const bool cut =
      y == 0 || x == 0 || y + 1 == shape[1] || x + 1 == shape[2] || labels[here] >= kCutMark;
  parents[here] = cut ? kEdge : pixel;
}

void join(__global int* parents, int a, int b) {
  while (a != b) {
    const int later = max(a, b);
    b = min(a, b);
    a = atomic_min(&parents[later], b);
    if (a == later) return;  // It was a root. Otherwise its old parent must be joined too.
  }
}

KERNEL join_components(Patch patch, __global const int* labels, __global int* parents) {
  __global const int* shape = patch->shape;
  const int pixel = get_global_id(0);
  if (pixel >= patch->pixels) return;
  labels += get_global_id(1) * patch->pixels;
  parents += get_global_id(1) * patch->pixels;
  const int label = without_mark(labels[pixel]);
  if (label <= 0) return;
  const int x = pixel % shape[2];
  if (x > 0 && without_mark(labels[pixel - 1]) == label) join(parents, pixel, pixel - 1);
  for (int dx = x > 0 ? -1 : 0; pixel >= shape[2] && dx <= 1 && x + dx < shape[2]; ++dx) {
    const int above = pixel - shape[2] + dx;
    if (without_mark(labels[above]) == label) join(parents, pixel, above);
  }
}

// Also takes the marks off the labels.
KERNEL clear_components(Patch patch, __global const int* parents, __global int* labels,
                        __global int* cleared) {
  int root = get_global_id(0);
  if (root >= patch->pixels) return;
  const size_t here = get_global_id(1) * patch->pixels + root;
  parents += get_global_id(1) * patch->pixels;
  while (root != kEdge && parents[root] != root) root = parents[root];
  labels[here] = without_mark(labels[here]);
  cleared[here] = root == kEdge ? 0 : labels[here];
}
