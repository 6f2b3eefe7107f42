// A tiling key that stands for a kernel's template arguments. The host encodes them, and the
// kernel's compiler decodes them: each has its own bits, the first the lowest.
#pragma once

#include <initializer_list>
#include <type_traits>

#include "graph/types.h"
#include "npusim/channel.h"

#define ASCENDC_TPL_1_BW 1
#define ASCENDC_TPL_2_BW 2
#define ASCENDC_TPL_4_BW 4
#define ASCENDC_TPL_8_BW 8
#define ASCENDC_TPL_UI_RANGE 0
#define ASCENDC_TPL_UI_LIST 1
#define ASCENDC_TPL_UI_MIX 2
#define ASCENDC_TPL_AIV_ONLY 0
#define ASCENDC_TPL_AIC_ONLY 1
#define ASCENDC_TPL_MIX_AIV_1_0 4
#define ASCENDC_TPL_MIX_AIC_1_0 5
#define ASCENDC_TPL_MIX_AIC_1_1 6
#define ASCENDC_TPL_MIX_AIC_1_2 7
#define ASCENDC_TPL_INPUT(place) ::npusim::KeyPart::ANY
#define ASCENDC_TPL_OUTPUT(place) ::npusim::KeyPart::ANY
#define INVALID_TILING_KEY UINT64_MAX

#define NPUSIM_DTYPE(name, number, bits, Type) C_DT_##name = number,
enum C_DataType { NPUSIM_DTYPES(NPUSIM_DTYPE) };
#undef NPUSIM_DTYPE
#define NPUSIM_FORMAT(name, number) C_FORMAT_##name = number,
enum C_Format { NPUSIM_FORMATS(NPUSIM_FORMAT) };
#undef NPUSIM_FORMAT

#define NPUSIM_BY_VALUE(name, bits, ...)                     \
  {                                                          \
    #name, bits, false, { ASCENDC_TPL_UI_LIST, __VA_ARGS__ } \
  }
#define ASCENDC_TPL_DTYPE_DECL(name, ...) NPUSIM_BY_VALUE(name, 8, __VA_ARGS__)
#define ASCENDC_TPL_BOOL_DECL(name, ...) NPUSIM_BY_VALUE(name, 1, __VA_ARGS__)
#define ASCENDC_TPL_UINT_DECL(name, bits, ...) \
  {                                            \
    #name, bits, true, { __VA_ARGS__ }         \
  }
#define ASCENDC_TPL_DATATYPE_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_DECL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_KERNEL_TYPE_DECL ASCENDC_TPL_DTYPE_DECL

#define ASCENDC_TPL_UINT_SEL(name, ...) ASCENDC_TPL_UINT_DECL(name, 0, __VA_ARGS__)
#define ASCENDC_TPL_DTYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_BOOL_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_DATATYPE_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_FORMAT_SEL ASCENDC_TPL_DTYPE_DECL
#define ASCENDC_TPL_SHARED_KERNEL_TYPE_SEL ASCENDC_TPL_DTYPE_DECL
// These are no part of the key.
#define ASCENDC_TPL_KERNEL_TYPE_SEL(...) \
  {                                      \
    "", 0, false, {}                     \
  }
#define ASCENDC_TPL_DETERMINISTIC_SEL ASCENDC_TPL_KERNEL_TYPE_SEL
#define ASCENDC_TPL_TILING_STRUCT_SEL ASCENDC_TPL_KERNEL_TYPE_SEL

// A header with no guard declares these again, so each is an overload, and the latest is taken.
#define NPUSIM_NUMBERED(name, number, Type, ...)      \
  static constexpr Type name##number = {__VA_ARGS__}; \
  static constexpr Type name(::npusim::Rank<number>) { return name##number; }
#define NPUSIM_LATEST(...) NPUSIM_NUMBERED(__VA_ARGS__)

#define ASCENDC_TPL_ARGS_DECL(type, ...) \
  NPUSIM_LATEST(npusim_key_parts, __COUNTER__, ::npusim::KeyParts, __VA_ARGS__)
#define ASCENDC_TPL_ARGS_SEL(...) {__VA_ARGS__}
#define ASCENDC_TPL_SEL(...)                                                             \
  NPUSIM_LATEST(npusim_variants, __COUNTER__, std::initializer_list<::npusim::KeyParts>, \
                __VA_ARGS__)

#define GET_TPL_TILING_KEY(...)                                                                   \
  ::npusim::encode_key(npusim_key_parts(::npusim::Latest{}), npusim_variants(::npusim::Latest{}), \
                       {__VA_ARGS__})
#define ASCENDC_TPL_SEL_PARAM(context, ...) (context)->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))

namespace npusim {

template <int number>
struct Rank : Rank<number - 1> {};
template <>
struct Rank<0> {};
using Latest = Rank<255>;

// Takes any integer or enum.
struct KeyNumber {
  uint64_t value;
  template <class T>
  constexpr KeyNumber(T number) : value(static_cast<uint64_t>(number)) {}
};

// One template parameter.
struct KeyPart {
  static constexpr uint64_t ANY = UINT64_MAX - 1;

  const char* name;
  int bits;
  bool is_numbered;  // The key holds a value's place in the list, and not the value.
  // The mode; unless that is a list, a count of ranges and their ends; and then single values.
  std::initializer_list<KeyNumber> listing;

  // The value at a place in the list, with the ranges spelt out; or INVALID_TILING_KEY.
  constexpr uint64_t listed(uint64_t place) const {
    const KeyNumber* next = listing.begin();
    const uint64_t ranges = (next++)->value == ASCENDC_TPL_UI_LIST ? 0 : (next++)->value;
    for (uint64_t range = 0; range < ranges; ++range, next += 2) {
      if (place <= next[1].value - next[0].value) return next[0].value + place;
      place -= next[1].value - next[0].value + 1;
    }
    return place < static_cast<uint64_t>(listing.end() - next) ? next[place].value
                                                               : INVALID_TILING_KEY;
  }
};

using KeyParts = std::initializer_list<KeyPart>;

// Logs an error and gives INVALID_TILING_KEY, for values that no variant has.
uint64_t encode_key(KeyParts parts, std::initializer_list<KeyParts> variants,
                    std::initializer_list<KeyNumber> values, Site site = {});

constexpr uint64_t decode_key(KeyParts parts, uint64_t key, size_t place) {
  if (place >= parts.size()) return INVALID_TILING_KEY;
  const KeyPart* part = parts.begin();
  for (; part != parts.begin() + place; ++part) key >>= part->bits;
  if (place + 1 < parts.size()) key &= (1ULL << part->bits) - 1;
  return part->is_numbered ? part->listed(key) : key;
}

template <uint64_t value>
struct KeyValue : std::integral_constant<uint64_t, value> {
  static_assert(value != INVALID_TILING_KEY,
                "the tiling key stands for no arguments that ASCENDC_TPL_ARGS_DECL lists");
};

}  // namespace npusim
