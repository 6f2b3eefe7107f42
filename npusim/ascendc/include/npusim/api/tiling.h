// A kernel's tiling data, which it copies out of GM as it starts.
#pragma once

#include "npusim/api/records.h"

// For tilings that are known when the kernel is compiled.
template <class T>
constexpr T convert_from_bytes(const uint8_t* bytes) {
  struct {
    uint8_t bytes[sizeof(T)];
  } copy{};
  for (size_t at = 0; at < sizeof(T); ++at) copy.bytes[at] = bytes[at];
  return __builtin_bit_cast(T, copy);
}

#define REGISTER_TILING_DEFAULT(Struct) using NpusimTilingData [[maybe_unused]] = Struct
#define REGISTER_TILING_FOR_TILINGKEY(condition, Struct)
#define REGISTER_NONE_TILING

#define __tiling_data_ptr__ const
#define GET_TILING_DATA_PTR_WITH_STRUCT(Struct, name, tiling) \
  const Struct* name = reinterpret_cast<const Struct*>(tiling)
#define GET_TILING_DATA_WITH_STRUCT(Struct, name, tiling) \
  Struct name = *reinterpret_cast<const Struct*>(tiling)
#define GET_TILING_DATA_MEMBER(Struct, member, name, tiling) \
  auto name = reinterpret_cast<const Struct*>(tiling)->member
#define COPY_TILING_WITH_STRUCT(Struct, member, name) \
  const Struct name##_copy = (member), *name = &name##_copy
#define COPY_TILING_WITH_ARRAY(Element, count, member, name) \
  const Element(*name)[count] = reinterpret_cast<const Element(*)[count]>(&(member))
#ifndef GET_TILING_DATA
#define GET_TILING_DATA(name, tiling) GET_TILING_DATA_WITH_STRUCT(NpusimTilingData, name, tiling)
#endif

// The vendor compiles a kernel once for each key, with this defined.
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
