// The types and functions that the vendor's compiler knows without any header.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include <cstdint>
#include <type_traits>

struct half;
struct bfloat16_t;

namespace npusim {

template <class T>
constexpr bool is_narrow_float = std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>;

// The 16 bits of the nearest float with this many bits of fraction, ties to even.
constexpr uint16_t narrowed(double value, int fraction) {
  const auto wide = __builtin_bit_cast(uint64_t, value);
  const uint64_t sign = wide >> 63U << 15U;
  const uint64_t infinite = 0x7FFFU >> fraction << fraction;
  if (value != value) return sign | infinite | 1U << (fraction - 1);
  const int exponent = static_cast<int>(wide >> 52U & 0x7FFU) - 1023 + (1 << (14 - fraction)) - 1;
  const int dropped = 52 - fraction + (exponent < 1 ? 1 - exponent : 0);
  if (dropped > 53) return sign;
  const uint64_t digits = wide << 12U >> 12U | 1ULL << 52U;
  const uint64_t kept =
      (digits + (1ULL << (dropped - 1)) - 1 + (digits >> dropped & 1U)) >> dropped;
  // The leading digit carries into the exponent.
  const uint64_t size = kept + (exponent < 1 ? 0 : static_cast<uint64_t>(exponent - 1) << fraction);
  return sign | (size < infinite ? size : infinite);
}

constexpr float widened(uint32_t bits, int fraction) {
  if (fraction == 7) return __builtin_bit_cast(float, bits << 16U);
  const uint32_t moved = (bits & 0x8000U) << 16U | (bits & 0x7FFFU) << 13U;
  if ((bits & 0x7C00U) == 0x7C00U) return __builtin_bit_cast(float, moved | 0x7F800000U);
  return __builtin_bit_cast(float, moved) * 0x1p112F;  // The difference between the two biases.
}

}  // namespace npusim

// Compilers differ in whether they have these, and in how they round. Arithmetic is in float.
#define NPUSIM_NARROW_FLOAT(Name, fraction)                                                     \
  struct Name {                                                                                 \
    uint16_t bits;                                                                              \
                                                                                                \
    Name() = default;                                                                           \
    template <class T, class = std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T> || \
                                                npusim::is_narrow_float<T>>>                    \
    constexpr Name(T value) : bits(npusim::narrowed(static_cast<double>(value), fraction)) {}   \
    constexpr operator float() const { return npusim::widened(bits, fraction); }                \
    constexpr Name operator-() const { return -static_cast<float>(*this); }                     \
    constexpr Name& operator+=(float other) { return *this = *this + other; }                   \
    constexpr Name& operator-=(float other) { return *this = *this - other; }                   \
    constexpr Name& operator*=(float other) { return *this = *this * other; }                   \
    constexpr Name& operator/=(float other) { return *this = *this / other; }                   \
  }
NPUSIM_NARROW_FLOAT(half, 10);
NPUSIM_NARROW_FLOAT(bfloat16_t, 7);
#undef NPUSIM_NARROW_FLOAT

using float16_t = half;
using float32_t = float;

// The scalar unit only moves these.
#define NPUSIM_OPAQUE(Name, Bits) \
  struct Name {                   \
    Bits bits;                    \
  }
NPUSIM_OPAQUE(fp8_e4m3fn_t, uint8_t);
NPUSIM_OPAQUE(fp8_e5m2_t, uint8_t);
NPUSIM_OPAQUE(fp8_e8m0_t, uint8_t);
NPUSIM_OPAQUE(hifloat8_t, uint8_t);
NPUSIM_OPAQUE(fp4x2_e1m2_t, uint8_t);
NPUSIM_OPAQUE(fp4x2_e2m1_t, uint8_t);
#undef NPUSIM_OPAQUE

// In the order of `Pipe` in soc/terms.py.
enum pipe_t : uint8_t {
  PIPE_S,
  PIPE_MTE2,
  PIPE_MTE1,
  PIPE_M,
  PIPE_FIX,
  PIPE_V,
  PIPE_MTE3,
  PIPE_ALL,
};

enum event_t : int32_t {
  EVENT_ID0,
  EVENT_ID1,
  EVENT_ID2,
  EVENT_ID3,
  EVENT_ID4,
  EVENT_ID5,
  EVENT_ID6,
  EVENT_ID7,
};

namespace npusim {

template <class T>
struct Element;

// What `%f` and its like expect to find among a call's variable arguments.
template <class T>
auto printable(T value) {
  if constexpr (is_narrow_float<T>) {
    return static_cast<float>(value);
  } else if constexpr (std::is_class_v<T> && std::is_convertible_v<T, int64_t>) {
    return static_cast<int64_t>(value);
  } else {
    return value;
  }
}

template <class T>
auto printable(Element<T> element) {
  return printable(static_cast<T>(element));
}

}  // namespace npusim

template <class... Values, class = std::enable_if_t<(std::is_class_v<Values> || ...)>>
int printf(const char* format, Values... values) {
  return static_cast<int (*)(const char*, ...)>(printf)(format, npusim::printable(values)...);
}

// The empty packs rank these below a source's own `min` and `max`, and below those of std.
template <class A, class B, class... None>
constexpr std::common_type_t<A, B> min(A a, B b, None... /*none*/) {
  return b < a ? b : a;
}

template <class A, class B, class... None>
constexpr std::common_type_t<A, B> max(A a, B b, None... /*none*/) {
  return a < b ? b : a;
}

// <math.h> takes longer to compile than all of our headers.
extern "C" double sqrt(double) noexcept;
