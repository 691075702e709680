// CUDA's built-in types and functions. The kernels follow in this namespace, where their names
// hide the C library's.

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. Without `used`, g++ keeps a scalar in a register across a barrier.
#define __shared__ static __attribute__((used))

namespace {
namespace kernels {

using emulator::Word;
const int warpSize = 32;

#define VECTORS(name, T)                                                     \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                         \
  struct name##3 { T x, y, z; };                                             \
  struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; }; \
  name##2 make_##name##2(T x, T y) { return {x, y}; }                        \
  name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                \
  name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(uchar, unsigned char) VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(float, float)
VECTORS(longlong, long long) VECTORS(ulonglong, Word) VECTORS(double, double)

// Bits and conversions

template <class To, class From> ALWAYS_INLINE To same_bits(From from) {
  To to = {};
  memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
  return to;
}
double __longlong_as_double(long long bits) { return same_bits<double>(bits); }
long long __double_as_longlong(double value) { return same_bits<long long>(value); }
float __uint_as_float(unsigned bits) { return same_bits<float>(bits); }
float __int_as_float(int bits) { return same_bits<float>(bits); }
unsigned __float_as_uint(float value) { return same_bits<unsigned>(value); }
int __float_as_int(float value) { return same_bits<int>(value); }
double __hiloint2double(unsigned high, unsigned low) { return same_bits<double>((Word)high << 32 | low); }
int __double2hiint(double value) { return same_bits<Word>(value) >> 32; }
int __double2loint(double value) { return same_bits<Word>(value); }
float __double2float_rn(double value) { return value; }
float __double2float_rd(double v) { return (float)v > v ? nextafterf(v, -INFINITY) : v; }
float __double2float_ru(double v) { return (float)v < v ? nextafterf(v, INFINITY) : v; }
double __ll2double_rn(long long value) { return value; }
double __ull2double_rn(Word value) { return value; }

// A device saturates. NaN gives the top bit alone, but 0 from a float to 32 bits.
template <class T, class Real> T to_integer(Real whole) {
  const T top = (T)1 << (8 * sizeof(T) - 1), least = std::is_signed<T>() ? top : 0, most = ~least;
  if (whole != whole) return sizeof(T) + sizeof(Real) == 8 ? 0 : top;
  return whole <= (Real)least ? least : whole >= (Real)most ? most : (T)whole;
}
#define ROUNDINGS(Real, name, T)                                         \
  T __##Real##2##name##_rn(Real v) { return to_integer<T>(::rint(v)); }  \
  T __##Real##2##name##_rz(Real v) { return to_integer<T>(::trunc(v)); } \
  T __##Real##2##name##_rd(Real v) { return to_integer<T>(::floor(v)); } \
  T __##Real##2##name##_ru(Real v) { return to_integer<T>(::ceil(v)); }
ROUNDINGS(double, int, int) ROUNDINGS(double, uint, unsigned)
ROUNDINGS(double, ll, long long) ROUNDINGS(double, ull, Word)
ROUNDINGS(float, int, int) ROUNDINGS(float, uint, unsigned) ROUNDINGS(float, ll, long long)

int __popc(unsigned bits) { return __builtin_popcount(bits); }
int __popcll(Word bits) { return __builtin_popcountll(bits); }
int __ffs(unsigned bits) { return __builtin_ffs(bits); }
int __ffsll(Word bits) { return __builtin_ffsll(bits); }
int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }
int __clzll(Word bits) { return bits ? __builtin_clzll(bits) : 64; }
unsigned __umulhi(unsigned a, unsigned b) { return (Word)a * b >> 32; }
Word __umul64hi(Word a, Word b) { return (unsigned __int128)a * b >> 64; }
unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return ((Word)high << 32 | low) >> by % 32; }
unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return ((Word)high << 32 | low) << by % 32 >> 32; }

// Arithmetic. The rest is the C library's, whose last bit may differ from a device's.

using ::abs, ::ceil, ::fabs, ::floor, ::isfinite, ::isinf, ::isnan, ::rint, ::sqrt;
#define REAL_ARITHMETIC(T, letter)                                                     \
  T fmin(T a, T b) { return a < b || b != b || (a == b && signbit(a)) ? a : b; }       \
  T fmax(T a, T b) { return a > b || b != b || (a == b && !signbit(a)) ? a : b; }      \
  T rsqrt(T a) { return 1 / sqrt(a); }                                                 \
  T __##letter##add_rn(T a, T b) { return a + b; }                                     \
  T __##letter##sub_rn(T a, T b) { return a - b; }                                     \
  T __##letter##mul_rn(T a, T b) { return a * b; }                                     \
  T __##letter##div_rn(T a, T b) { return a / b; }                                     \
  T __##letter##sqrt_rn(T a) { return sqrt(a); }
REAL_ARITHMETIC(double, d) REAL_ARITHMETIC(float, f)
template <class A, class B> double fmin(A a, B b) { return fmin((double)a, (double)b); }
template <class A, class B> double fmax(A a, B b) { return fmax((double)a, (double)b); }
float fminf(float a, float b) { return fmin(a, b); }
float fmaxf(float a, float b) { return fmax(a, b); }
float rsqrtf(float a) { return rsqrt(a); }
template <class A, class B, class T = decltype(A() + B())> T min(A a, B b) {
  if constexpr (std::is_floating_point<T>()) return fmin((T)a, (T)b);
  else return (T)a < (T)b ? a : b;
}
template <class A, class B, class T = decltype(A() + B())> T max(A a, B b) {
  if constexpr (std::is_floating_point<T>()) return fmax((T)a, (T)b);
  else return (T)a > (T)b ? a : b;
}

// Memory. Threads change only at barriers, so every access is atomic and in order.

#define ATOMIC(name, result)                                                      \
  template <class T> T atomic##name(T* at, std::common_type_t<T> value) {         \
    const T old = *at;                                                            \
    *at = result;                                                                 \
    return old;                                                                   \
  }
ATOMIC(Add, old + value) ATOMIC(Sub, old - value) ATOMIC(Exch, value)
ATOMIC(Min, min(old, value)) ATOMIC(Max, max(old, value))
ATOMIC(And, old & value) ATOMIC(Or, old | value) ATOMIC(Xor, old ^ value)
ATOMIC(Inc, old >= value ? 0 : old + 1) ATOMIC(Dec, old == 0 || old > value ? value : old - 1)
template <class T> T atomicCAS(T* at, std::common_type_t<T> expected, std::common_type_t<T> value) {
  const T old = *at;
  if (old == expected) *at = value;
  return old;
}
template <class T> T __ldg(const T* at) { return *at; }
template <class T> T __ldcg(const T* at) { return *at; }
void __threadfence() {}
void __threadfence_block() {}
void __threadfence_system() {}

// Barriers and warps

ALWAYS_INLINE void __syncthreads() { emulator::meet_block(false); }
ALWAYS_INLINE int __syncthreads_count(bool vote) { return emulator::meet_block(vote); }
ALWAYS_INLINE int __syncthreads_or(bool vote) { return emulator::meet_block(vote) != 0; }
ALWAYS_INLINE int __syncthreads_and(bool vote) { return emulator::meet_block(!vote) == 0; }

int own_lane_() { return emulator::current & 31; }
unsigned __activemask() { return 1u << own_lane_(); }  // a device may split a warp that far
ALWAYS_INLINE unsigned __ballot_sync(unsigned mask, bool vote) { return meet_warp(emulator::BALLOT, mask, vote); }
ALWAYS_INLINE int __any_sync(unsigned mask, bool vote) { return __ballot_sync(mask, vote) != 0; }
ALWAYS_INLINE int __all_sync(unsigned mask, bool vote) { return __ballot_sync(mask, !vote) == 0; }
ALWAYS_INLINE void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, false); }
template <class T> ALWAYS_INLINE unsigned __match_any_sync(unsigned mask, T value) {
  return meet_warp(emulator::MATCH, mask, same_bits<Word>(value));
}
template <class T> ALWAYS_INLINE T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  static_assert(sizeof value <= sizeof(Word), "a shuffle moves one number");
  const int source = (own_lane_() & -width) | (lane & (width - 1));
  return same_bits<T>(meet_warp(emulator::SHUFFLE, mask, same_bits<Word>(value), source));
}
template <class T> ALWAYS_INLINE T __shfl_up_sync(unsigned mask, T value, int by, int width = 32) {
  const int lane = own_lane_() & (width - 1);
  return __shfl_sync(mask, value, lane >= by ? lane - by : lane, width);
}
template <class T> ALWAYS_INLINE T __shfl_down_sync(unsigned mask, T value, int by, int width = 32) {
  const int lane = own_lane_() & (width - 1);
  return __shfl_sync(mask, value, lane + by < width ? lane + by : lane, width);
}
template <class T> ALWAYS_INLINE T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  return __shfl_sync(mask, value, own_lane_() ^ bits, width);
}

void __trap() { emulator::stop(emulator::TRAPPED); }
long long clock64() {
  static long long cycles;
  return cycles += 1 << 24;  // so that a timed wait ends at once
}

}  // namespace kernels
}  // namespace
