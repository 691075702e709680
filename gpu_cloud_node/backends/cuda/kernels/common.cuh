// Loops, exact arithmetic, and access to fields at any alignment. Names in capitals that no kernel
// file defines come from Python: see source.py and each stage's CONSTANTS.

typedef unsigned char u8;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#define SHARED  // marks a struct that the host uses too: structs.py reads its definition

enum Datatype { NONE, INT8, UINT8, INT16, UINT16, INT32, UINT32, FLOAT32, FLOAT64, INT64, UINT64, BOOL };
SHARED struct Vector { double x, y, z; };
SHARED struct Column { int offset, datatype; };

#define KERNEL extern "C" __global__ __launch_bounds__(BLOCK) void

// Counts live in device memory, so that one captured graph serves every frame.
#define FOR_EACH(i, count) \
  for (int i = blockIdx.x * BLOCK + threadIdx.x, end_ = (count); i < end_; i += gridDim.x * BLOCK)
// The whole block enters or leaves together, as barriers and shuffles need; i may pass the count.
#define FOR_EACH_TOGETHER(i, count)                                                           \
  for (int i = blockIdx.x * BLOCK + threadIdx.x, end_ = (count); i - (int)threadIdx.x < end_; \
       i += gridDim.x * BLOCK)

const u32 WHOLE_WARP = 0xffffffffu;

__device__ double infinity() { return __longlong_as_double(0x7ff0000000000000ll); }
__device__ bool is_finite(double value) { return fabs(value) < infinity(); }
__device__ bool is_finite(Vector p) { return is_finite(p.x) && is_finite(p.y) && is_finite(p.z); }
__device__ Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ double squared_length(Vector p) { return p.x * p.x + p.y * p.y + p.z * p.z; }

// CuPy compiles with -ftz=true, which would flush float32 denormals that NumPy keeps.
__device__ double widen(u32 bits) {
  double value;
  asm("cvt.f64.f32 %0, %1;" : "=d"(value) : "f"(__uint_as_float(bits)));
  return value;
}

__device__ u32 narrow(double value) {
  float result;
  asm("cvt.rn.f32.f64 %0, %1;" : "=f"(result) : "d"(value));
  return __float_as_uint(result);
}

__device__ double round_to(double value, int datatype) {
  return datatype == FLOAT32 ? widen(narrow(value)) : value;
}

__device__ Vector round_to(Vector p, int datatype) {
  return {round_to(p.x, datatype), round_to(p.y, datatype), round_to(p.z, datatype)};
}

// Exact for a power of two, and much cheaper than a division.
__device__ double inverse_of_power(double power) {
  return __longlong_as_double((2046ll << 52) - __double_as_longlong(power));
}

// Unsigned keys in the order of the numbers. No key of a number is 0 or ~0.
__device__ u64 ordered_key(double value) {
  u64 bits = value == 0 ? 0 : __double_as_longlong(value);
  return bits >> 63 ? ~bits : bits | 1ull << 63;
}

__device__ double from_ordered_key(u64 key) {
  return __longlong_as_double(key >> 63 ? key ^ 1ull << 63 : ~key);
}

// A misaligned word access would kill the context, and real point steps are 17, 22 or 27 bytes.
__device__ u32 load_word(const u8* at) {
  if ((u64)at % 4 == 0) return *(const u32*)at;
  return at[0] | at[1] << 8 | at[2] << 16 | (u32)at[3] << 24;
}

__device__ void store_word(u8* at, u32 word) {
  if ((u64)at % 4 == 0) {
    *(u32*)at = word;
  } else {
    for (int k = 0; k < 4; ++k) at[k] = word >> 8 * k;
  }
}

__device__ double load(const u8* row, Column column) {
  const u8* at = row + column.offset;
  switch (column.datatype) {
    case INT8: return (signed char)at[0];
    case UINT8: return at[0];
    case INT16: return (short)(at[0] | at[1] << 8);
    case UINT16: return at[0] | at[1] << 8;
    case INT32: return (int)load_word(at);
    case UINT32: return load_word(at);
    case FLOAT32: return widen(load_word(at));
    case FLOAT64: return __hiloint2double(load_word(at + 4), load_word(at));
    case INT64: return (i64)((u64)load_word(at + 4) << 32 | load_word(at));
    case UINT64: return (u64)load_word(at + 4) << 32 | load_word(at);
    case BOOL: return at[0] != 0;
    default: return 0;
  }
}

__device__ Vector load(const u8* row, const Column* xyz) {
  return {load(row, xyz[0]), load(row, xyz[1]), load(row, xyz[2])};
}

__device__ u64 nan_bits(int datatype) {
  return datatype == FLOAT32 ? 0x7fc00000ull : 0x7ff8000000000000ull;
}

__device__ bool is_float(int datatype) { return datatype == FLOAT32 || datatype == FLOAT64; }

__device__ int size_of(int datatype) {
  if (datatype == BOOL) return 1;
  return datatype >= FLOAT64 ? 8 : min(1 << (datatype - 1) / 2, 4);
}

// Integers round to nearest and saturate. NaN has one bit pattern, and is 0 as an integer.
__device__ void store(u8* row, Column column, double value) {
  u8* at = row + column.offset;
  int size = size_of(column.datatype);
  u64 bits;
  if (is_float(column.datatype)) {
    bits = size == 4 ? narrow(value) : __double_as_longlong(value);
    if (value != value) bits = nan_bits(column.datatype);
  } else {
    const double half = column.datatype == BOOL ? 1 : 1ull << (8 * size - 1);
    const double low = column.datatype % 2 && column.datatype != BOOL ? -half : 0;
    const double last = size < 8 ? 1 : 2048;  // float64's step just below 2^64
    value = value != value ? 0 : fmin(fmax(value, low), low + 2 * half - last);
    bits = value < 9e18 ? __double2ll_rn(value) : (u64)value;
  }
  if (size < 4) {
    for (int k = 0; k < size; ++k) at[k] = bits >> 8 * k;
  } else {
    store_word(at, bits);
    if (size == 8) store_word(at + 4, bits >> 32);
  }
}

__device__ void store(u8* row, const Column* xyz, Vector p) {
  store(row, xyz[0], p.x);
  store(row, xyz[1], p.y);
  store(row, xyz[2], p.z);
}

// `m` is the top three rows of a 4x4 matrix. Without `shift`, only its rotation applies.
__device__ Vector transform(const double* m, Vector p, bool shift = true) {
  Vector turned = {m[0] * p.x + m[1] * p.y + m[2] * p.z,
                   m[4] * p.x + m[5] * p.y + m[6] * p.z,
                   m[8] * p.x + m[9] * p.y + m[10] * p.z};
  return shift ? Vector{turned.x + m[3], turned.y + m[7], turned.z + m[11]} : turned;
}

// Hands the block's chosen numbers to its first threads, in any order, and -1 to the others. A warp
// pays for one busy lane as for 32, which matters for float64. A barrier.
__device__ int gather_chosen(int number, bool chosen) {
  __shared__ int numbers[BLOCK], count;
  if (threadIdx.x == 0) count = 0;
  const int total = __syncthreads_count(chosen);
  if (chosen) numbers[atomicAdd(&count, 1)] = number;
  __syncthreads();
  return threadIdx.x < total ? numbers[threadIdx.x] : -1;
}

// Neighbouring lanes of a warp with the same `leader`, such as the points of one voxel. Combining
// their values first keeps a crowded voxel from queueing every point's atomic on one address.
struct Run {
  int lane, end;
  bool is_head;

  __device__ explicit Run(int leader) : lane(threadIdx.x % 32) {
    int before = __shfl_up_sync(WHOLE_WARP, leader, 1);
    is_head = lane == 0 || leader != before;
    u32 later_heads = __ballot_sync(WHOLE_WARP, is_head) >> lane >> 1;
    end = later_heads ? lane + __ffs(later_heads) : 32;
    is_head = is_head && leader >= 0;
  }

  __device__ int length() const { return end - lane; }

  __device__ void add(u64* total, u64 value) const {
    for (int reach = 1; reach < 32; reach *= 2) {
      u64 other = __shfl_down_sync(WHOLE_WARP, value, reach);
      if (lane + reach < end) value += other;
    }
    if (is_head && value) atomicAdd(total, value);
  }

  __device__ void raise(u64* greatest, u64 value) const {
    for (int reach = 1; reach < 32; reach *= 2) {
      u64 other = __shfl_down_sync(WHOLE_WARP, value, reach);
      if (lane + reach < end && other > value) value = other;
    }
    if (is_head && value) atomicMax(greatest, value);
  }
};
