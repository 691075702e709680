// What the Thrust pipeline does to each point.
#pragma once

#include <cuda_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstring>

#define STEP __host__ __device__

// Mirrored by `_Job` in benchmarks/peers/thrust.py.
struct Job {
  int count;
  int step;
  int offsets[4];  // of x, y, z and one more float32
  int key_bits;    // 64 holds 21 bits an axis, 32 holds 10
  float min_range, max_range, leaf;
  float target_from_sensor[3][4];
};

struct Sum {
  float x, y, z, w;
  int count;
};

struct Decode {
  const std::uint8_t* bytes;
  Job job;

  STEP float read(int index, int offset) const {
    const std::uint8_t* place = bytes + std::size_t(index) * job.step + offset;
    if ((job.step | offset) % 4 == 0) return *reinterpret_cast<const float*>(place);
    const std::uint32_t bits =
        place[0] | place[1] << 8 | place[2] << 16 | std::uint32_t(place[3]) << 24;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
  }

  STEP float4 operator()(int index) const {
    return {read(index, job.offsets[0]), read(index, job.offsets[1]), read(index, job.offsets[2]),
            read(index, job.offsets[3])};
  }
};

struct OutOfRange {
  Job job;

  STEP bool operator()(const float4& p) const {
    const float square = p.x * p.x + p.y * p.y + p.z * p.z;  // NaN fails both comparisons
    return !(square >= job.min_range * job.min_range && square <= job.max_range * job.max_range);
  }
};

struct Move {
  Job job;

  STEP float along(int axis, const float4& p) const {
    const float* row = job.target_from_sensor[axis];
    return row[0] * p.x + row[1] * p.y + row[2] * p.z + row[3];
  }

  STEP float4 operator()(const float4& p) const {
    return {along(0, p), along(1, p), along(2, p), p.w};
  }
};

template <typename Key>
struct KeyOf {
  static constexpr int kBits = sizeof(Key) * 8 / 3;
  Job job;

  STEP Key cell(float value) const {
    return Key(int(floorf(value * (1.0f / job.leaf))) + (1 << (kBits - 1)));
  }

  STEP Key operator()(const float4& p) const {
    return cell(p.z) << 2 * kBits | cell(p.y) << kBits | cell(p.x);
  }
};

template <typename Key>
struct Same {
  STEP bool operator()(Key a, Key b) const { return a == b; }
};

struct Gather {
  const float4* points;

  STEP Sum operator()(int index) const {
    const float4 p = points[index];
    return {p.x, p.y, p.z, p.w, 1};
  }
};

struct Add {
  STEP Sum operator()(const Sum& a, const Sum& b) const {
    return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w, a.count + b.count};
  }
};

struct Mean {
  STEP float4 operator()(const Sum& s) const {
    return {s.x / s.count, s.y / s.count, s.z / s.count, s.w / s.count};
  }
};
