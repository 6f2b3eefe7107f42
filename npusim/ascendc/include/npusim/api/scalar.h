// Arithmetic of the scalar unit.
#pragma once

#include "npusim/api/vector.h"

namespace AscendC {

constexpr int32_t CeilDivision(int32_t a, int32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }
constexpr uint32_t DivCeil(uint32_t a, uint32_t b) { return b == 0 ? 0 : (a + b - 1) / b; }
constexpr uint32_t Ceil(uint32_t a, uint32_t b) { return DivCeil(a, b); }
constexpr uint32_t AlignUp(uint32_t a, uint32_t b) { return DivCeil(a, b) * b; }

template <int bit>
int64_t GetBitCount(uint64_t value) {
  return __builtin_popcountll(bit == 1 ? value : ~value);
}

template <int bit>
int64_t GetSFFValue(uint64_t value) {
  return __builtin_ffsll(static_cast<int64_t>(bit == 1 ? value : ~value)) - 1;
}

inline int64_t CountLeadingZero(uint64_t value) { return value == 0 ? 64 : __builtin_clzll(value); }

inline int64_t CountBitsCntSameAsSignBit(int64_t value) {
  return value == 0 || value == -1 ? -1 : __builtin_clrsbll(value);
}

template <int count = 1>
void Nop(npusim::Site site = {}) {
  npusim::tell("Nop", site, {count});
}

// The simulator rounds, as it does for tensors.
template <class T, class U, RoundMode mode>
U Cast(T value, npusim::Site site = {}) {
  const int64_t from = npusim::text(npusim::type_name<T>());
  const int64_t to = npusim::text(npusim::type_name<U>());
  return npusim::from_bits<U>(npusim::inquire(
      "Cast of a scalar", site, {npusim::to_bits(value), from, to, static_cast<int64_t>(mode)}));
}

constexpr bfloat16_t Cast(float value) { return value; }
constexpr float Cast(bfloat16_t value) { return value; }

// The older names.
constexpr bfloat16_t ToBfloat16(float value) { return value; }

template <class T>
constexpr float ToFloat(const T& value) {
  return value;
}

template <class T, class U, RoundMode mode>
U ScalarCast(T value, npusim::Site site = {}) {
  return Cast<T, U, mode>(value, site);
}

template <int bit>
int64_t ScalarGetCountOfValue(uint64_t value) {
  return GetBitCount<bit>(value);
}

template <int bit>
int64_t ScalarGetSFFValue(uint64_t value) {
  return GetSFFValue<bit>(value);
}

inline int64_t ScalarCountLeadingZero(uint64_t value) { return CountLeadingZero(value); }

template <class T>
class NumericLimits {
  using Bits = std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>;
  static constexpr bool WHOLE = std::is_integral_v<T>;
  static constexpr int FRACTION = sizeof(T) == 4 ? 23 : std::is_same_v<T, half> ? 10 : 7;
  static constexpr uint64_t SIGN = 1ULL << (8 * sizeof(T) - 1);
  static constexpr uint64_t INFINITE = (SIGN - 1) >> FRACTION << FRACTION;

  static constexpr T of(uint64_t bits) {
    if constexpr (WHOLE) {
      return static_cast<T>(bits);
    } else {
      return __builtin_bit_cast(T, static_cast<Bits>(bits));
    }
  }

 public:
#define NPUSIM_LIMIT(Name, bits)                                                       \
  static constexpr T Name() { return of(bits); }                                       \
  static void Name(const LocalTensor<T>& dst, int64_t count, npusim::Site site = {}) { \
    Duplicate(dst, Name(), count, site);                                               \
  }
  NPUSIM_LIMIT(Max, !WHOLE ? INFINITE - 1 : std::is_signed_v<T> ? SIGN - 1 : ~0ULL)
  NPUSIM_LIMIT(Lowest, !WHOLE ? SIGN + INFINITE - 1 : std::is_signed_v<T> ? SIGN : 0)
  NPUSIM_LIMIT(Min, !WHOLE ? 1ULL << FRACTION : std::is_signed_v<T> ? SIGN : 0)
  NPUSIM_LIMIT(Infinity, INFINITE)
  NPUSIM_LIMIT(NegativeInfinity, SIGN + INFINITE)
  NPUSIM_LIMIT(QuietNaN, INFINITE + (1ULL << (FRACTION - 1)))
  NPUSIM_LIMIT(SignalingNaN, INFINITE + (1ULL << (FRACTION - 2)))
  NPUSIM_LIMIT(DeNormMin, 1)
#undef NPUSIM_LIMIT
};

}  // namespace AscendC
