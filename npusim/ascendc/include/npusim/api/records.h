// What all calls share: the names of types, operands, and faults that only C++ can see.
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>
#include <type_traits>

#include "npusim/builtins.h"
#include "npusim/channel.h"

namespace AscendC {

using ::bfloat16_t;
using ::half;

// Two of them share a byte.
struct int4b_t {
  int8_t bits;
};

template <class T>
using PrimT = T;

}  // namespace AscendC

using AscendC::int4b_t;

namespace npusim {

// As NumPy spells it.
template <class T>
constexpr const char* type_name() {
  constexpr const char* SIGNED[] = {"int8", "int16", "int32", "int64"};
  constexpr const char* UNSIGNED[] = {"uint8", "uint16", "uint32", "uint64"};
  if constexpr (std::is_same_v<T, bool>) return "bool";
  if constexpr (std::is_integral_v<T>) {
    return (std::is_signed_v<T> ? SIGNED : UNSIGNED)[__builtin_ctz(sizeof(T))];
  }
  if constexpr (std::is_same_v<T, half>) return "float16";
  if constexpr (std::is_same_v<T, bfloat16_t>) return "bfloat16";
  if constexpr (std::is_same_v<T, float>) return "float32";
  if constexpr (std::is_same_v<T, double>) return "float64";
  if constexpr (std::is_same_v<T, int4b_t>) return "int4";
  if constexpr (std::is_same_v<T, fp8_e4m3fn_t>) return "float8_e4m3fn";
  if constexpr (std::is_same_v<T, fp8_e5m2_t>) return "float8_e5m2";
  if constexpr (std::is_same_v<T, fp8_e8m0_t>) return "fp8_e8m0_t";
  if constexpr (std::is_same_v<T, hifloat8_t>) return "hifloat8_t";
  if constexpr (std::is_same_v<T, fp4x2_e1m2_t>) return "fp4x2_e1m2_t";
  if constexpr (std::is_same_v<T, fp4x2_e2m1_t>) return "fp4x2_e2m1_t";
  return "a struct";
}

template <class T>
constexpr bool is_nibble = std::is_same_v<T, int4b_t> || std::is_same_v<T, fp4x2_e1m2_t> ||
                           std::is_same_v<T, fp4x2_e2m1_t>;
template <class T>
constexpr int64_t BITS = is_nibble<T> ? 4 : 8 * sizeof(T);

template <class T>
constexpr int64_t bytes_of(int64_t elements) {
  return elements * BITS<T> / 8;
}

template <class T>
int64_t to_bits(const T& value) {
  int64_t bits = 0;
  memcpy(&bits, &value, sizeof value < sizeof bits ? sizeof value : sizeof bits);
  return bits;
}

template <class T>
T from_bits(int64_t bits) {
  T value;
  memcpy(static_cast<void*>(&value), &bits, sizeof value);
  return value;
}

// Keeps a parameter out of deduction, so that its argument is converted.
template <class T>
using Given = typename std::enable_if<true, T>::type;

// An operator or a variadic function can have no default argument, but a conversion can.
template <class T>
struct Located {
  T& it;
  Site site;
  Located(T& it, Site site = {}) : it(it), site(site) {}
};

constexpr int64_t BLOCK_BYTES = 32;
constexpr int64_t whole_blocks(int64_t bytes) {
  return (bytes + BLOCK_BYTES - 1) / BLOCK_BYTES * BLOCK_BYTES;
}

// The address in UB of what GetPhyAddr gave. Kernels may keep only its low 32 bits.
inline int64_t ub_address(uint64_t given) {
  return static_cast<int32_t>(given - reinterpret_cast<uint64_t>(pointer(Memory::UB, 0)));
}

// Numbers a buffer by its description, so that all cores and launches agree on the number.
inline int64_t place_of(Site site, Memory memory, int64_t address, int64_t bytes, int slot = -1) {
  char description[96];
  snprintf(description, sizeof description, "%ld %d %ld %ld %d", site_number(site),
           static_cast<int>(memory), address, bytes, slot);
  return text(description);
}

struct Operand {
  int64_t place;
  int64_t address;
  int64_t type;
  int64_t block_stride = 1;
  int64_t repeat_stride = 8;
  uint8_t past_l2 = 0;  // In GM, the `CacheRwMode` of the copies that go round L2.
};

// A record whose fields are some numbers, and then its operands.
struct Record {
  static constexpr int MOST_FIELDS = 176;
  int64_t fields[MOST_FIELDS];
  int count = 0;

  Record(std::initializer_list<int64_t> numbers) { add(numbers); }

  Record& add(std::initializer_list<int64_t> numbers) {
    for (const int64_t number : numbers) fields[count++] = number;
    return *this;
  }

  Record& add(const Operand& each) {
    return add({each.place, each.address, each.type, each.block_stride, each.repeat_stride});
  }

  void send(const char* name, Site site) const {
    append(static_cast<int>(text(name)), site, fields, count, true);
  }
};

// Records a call that scalar accesses need not wait for.
inline void tell(const char* name, Site site, std::initializer_list<int64_t> fields = {}) {
  append(static_cast<int>(text(name)), site, fields.begin(), static_cast<int>(fields.size()),
         false);
}

// Records a call, and waits for the answer. Other cores may run meanwhile.
inline int64_t inquire(const char* name, Site site, std::initializer_list<int64_t> fields = {}) {
  tell(name, site, fields);
  return hand_over();
}

// Stops the kernel with a finding of this kind. `{}` in the message becomes the place's name.
[[noreturn]] inline void fail(Site site, const char* kind, const char* message,
                              const char* fix = "", int64_t place = NOWHERE) {
  inquire("fail", site, {text(kind), text(message), text(fix), place});
  abort();
}

inline void warn(Site site, const char* kind, const char* message, const char* fix = "") {
  tell("warn", site, {text(kind), text(message), text(fix)});
}

constexpr bool IS_3510 = __NPU_ARCH__ == 3510;

// Stops the kernel at a call, or a way of calling, that the manual gives to one architecture.
template <int architecture = 3510>
void only_on(const char* what, Site site) {
  if (__NPU_ARCH__ != architecture) inquire("other architecture", site, {text(what), architecture});
}

// Stops the kernel at a call that the chip may have, but npusim does not model.
[[noreturn]] inline void lack(const char* name, Site site) {
  inquire("lack", site, {text(name)});
  abort();
}

}  // namespace npusim
