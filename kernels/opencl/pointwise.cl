// Applies a sample's consecutive pointwise ops in one pass. A work-item has the four pixels
// that share a Philox counter. intensity_ops.h defines the ops.

// Philox4x32-10 (Salmon et al. 2011).
void philox(uint counter, uint key0, uint key1, uint* words) {
  words[0] = counter;
  words[1] = words[2] = words[3] = 0;
  for (int round = 0; round < 10; ++round) {
    const ulong first = (ulong)words[0] * 0xD2511F53u;
    const ulong second = (ulong)words[2] * 0xCD9E8D57u;
    words[0] = (uint)(second >> 32) ^ words[1] ^ key0;
    words[1] = (uint)second;
    words[2] = (uint)(first >> 32) ^ words[3] ^ key1;
    words[3] = (uint)first;
    key0 += 0x9E3779B9u;
    key1 += 0xBB67AE85u;
  }
}

INLINE void sample_normals(Op op, uint counter, float* normals) {
  uint words[4];
  philox(counter, op->key[0], op->key[1], words);
  for (int i = 0; i < 4; i += 2) {
    const float radius = sqrt(-2.0f * log((float)((words[i] >> 8) + 1) * 0x1p-24f));
    const float angle = (float)as_int(words[i + 1]) * (M_PI_F * 0x1p-32f);
    normals[i] = radius * ((words[i + 1] & 1) ? -cos(angle) : cos(angle));
    normals[i + 1] = radius * sin(angle);
  }
}

float poisson(float mean, float w, float uniform) {
  if (mean >= 10) {
    const float root = sqrt(mean);
    const float q = w * w;
    const float last = (-8.f / 405 + q * (7.f / 810 + q * (1.f / 270))) / root;
    const float rest = (last - w * (1.f / 36 + q * (1.f / 72))) / root;
    return fmax(floor(mean + (root * w + (1.f / 3 + q * (1.f / 6) + rest))), 0.0f);
  }
  float count = 0;
  for (float term = exp(-mean); (uniform -= term) > 0 && term > 1e-9f; term *= mean / count) {
    count += 1;
  }
  return count;
}

float field_at(Patch patch, Op op, const int* at) {
  __global const int* shape = patch->shape;
  __global const float* value = floats_at(patch, op->lists_at[3]);
  float sum = 0;
  for (int z = 0; z < op->shape[0]; ++z) {
    for (int y = 0; y < op->shape[1]; ++y) {
      float row = 0;
      for (int x = 0; x < op->shape[2]; ++x) {
        row += *value++ * floats_at(patch, op->lists_at[2])[x * shape[2] + at[2]];
      }
      sum += row * floats_at(patch, op->lists_at[1])[y * shape[1] + at[1]] *
             floats_at(patch, op->lists_at[0])[z * shape[0] + at[0]];
    }
  }
  return sum;
}

// (word >> 8) / 2^24
void sample_uniforms(uint counter, uint key0, uint key1, float* uniforms) {
  uint words[4];
  philox(counter, key0, key1, words);
  for (int i = 0; i < 4; ++i) uniforms[i] = (words[i] >> 8) * 0x1p-24f;
}

bool is_in_box(Op op, const int* at) {
  for (int axis = 0; axis < 3; ++axis) {
    if ((uint)(at[axis] - op->triple[axis]) >= op->shape[axis]) return false;
  }
  return true;
}

// values[i] is of the pixel first + 16 i. That may lie beyond the patch, and is then not stored.
INLINE void change_values(Patch patch, Op op, uint counter, int first, float* values) {
  float normals[4];
  float uniforms[4];
  int at[3];
  switch (op->kind) {
    case kScaleShift:
      EACH(i, 4) values[i] = values[i] * op->first + op->second;
      break;
    case kGaussianNoise:
      sample_normals(op, counter, normals);
      EACH(i, 4) values[i] += op->first * normals[i];
      break;
    case kShotNoise:
      sample_normals(op, counter, normals);
      sample_uniforms(counter, op->key[0], ~op->key[1], uniforms);
      EACH(i, 4) {
        const float photons = poisson(fmax(values[i], 0.0f) * op->first, normals[i], uniforms[i]);
        values[i] = photons / op->first + fmin(values[i], 0.0f);
      }
      break;
    case kImpulseNoise:
      sample_uniforms(counter, op->key[0], op->key[1], uniforms);
      EACH(i, 4) {
        if (uniforms[i] >= 1 - op->third) values[i] = op->first;
        if (uniforms[i] >= 1 - op->third * 0.5f) values[i] = op->second;
      }
      break;
    case kPower:
      EACH(i, 4) {
        const float size = fabs(values[i]);
        values[i] = size < FLT_MIN ? 0.0f : copysign(exp(op->first * log(size)), values[i]);
      }
      break;
    case kClip:
      EACH(i, 4) values[i] = fmin(fmax(values[i], op->first), op->second);
      break;
    case kFill:
      EACH(i, 4) {
        unflatten(patch->shape, first + 16 * i, at);
        if (is_in_box(op, at)) values[i] = op->first;
      }
      break;
    case kGain:
      EACH(i, 4) {
        unflatten(patch->shape, min(first + 16 * i, patch->pixels - 1), at);
        values[i] *= fmax(field_at(patch, op, at), 0.0f);
      }
      break;
  }
}

void mix_colours(Patch patch, Op op, __global float* pixel) {
  const bool in_density = op->kind == kDensityMatrix;
  float colour[3];
  EACH(i, 3) {
    const float value = pixel[op->triple[i]];
    colour[i] = in_density ? -log(fmax(value, op->first)) : value;
  }
  for (int i = 0; i < 3; ++i) {
    __global const float* row = floats_at(patch, op->lists_at[3]) + 4 * i;
    __global float* value = pixel + op->triple[i];
    const float sum = (row[0] * colour[0] + row[1] * colour[1]) + (row[2] * colour[2] + row[3]);
    *value = saturated(in_density ? exp(-sum) + fmin(*value - op->first, 0.0f) : sum);
  }
}

// The list at `bounds_at` has each sample's first op, and the end.
KERNEL apply_pointwise(Patch patch, int bounds_at, __global float* images) {
  const size_t sample = get_global_id(1);
  const int counter = get_global_id(0);
  const int first = counter / 16 * 64 + counter % 16;
  const int count = clamp((patch->pixels - first + 15) / 16, 0, 4);
  const size_t stride = 16 * patch->channels;
  if (count == 0) return;
  images += (sample * patch->pixels + first) * patch->channels;

  for (int n = ints_at(patch, bounds_at)[sample]; n < ints_at(patch, bounds_at)[sample + 1]; ++n) {
    const Op op = op_table(patch, n);
    if (op->kind == kColourMatrix || op->kind == kDensityMatrix) {
      for (int i = 0; i < count; ++i) mix_colours(patch, op, images + i * stride);
      continue;
    }
    float values[4];
    EACH(i, 4) values[i] = i < count ? images[i * stride + op->channel] : 0;
    change_values(patch, op, counter, first, values);
    EACH(i, 4) {
      if (i < count) images[i * stride + op->channel] = saturated(values[i]);
    }
  }
}
