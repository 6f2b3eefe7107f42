// Tiling data that is declared with macros. projects/variants.py writes the kernel's struct.
#pragma once

#include "npusim/project/functions.h"

// The data is a whole number of 8 B words, and so is each struct within it.
#define BEGIN_TILING_DATA_DEF(Name)                                            \
  struct alignas(8) Name {                                                     \
    static size_t GetDataSize() { return sizeof(Name); }                       \
    void SaveToBuffer(void* npusim_buffer, size_t npusim_capacity) const {     \
      if (memcpy_s(npusim_buffer, npusim_capacity, this, sizeof(Name)) == EOK) \
        ::npusim::use_struct(::npusim::describe_struct<Name>);                 \
    }

#define TILING_DATA_FIELD_DEF(Type, name)                     \
  Type name = {};                                             \
  void set_##name(Type npusim_value) { name = npusim_value; } \
  Type get_##name() const { return name; }

#define TILING_DATA_FIELD_DEF_ARR(Type, length, name)    \
  Type name[length] = {};                                \
  void set_##name(const Type* npusim_values) {           \
    __builtin_memmove(name, npusim_values, sizeof name); \
  }                                                      \
  Type* get_##name() { return name; }

#define TILING_DATA_FIELD_DEF_STRUCT(Type, name) alignas(8) Type name = {};

#define END_TILING_DATA_DEF \
  }                         \
  ;

// `owner` is the operator, with `_7` after it for the key 7; or a nested struct, with `Op` after
// it.
#define REGISTER_TILING_DATA_CLASS(owner, Name) \
  static const bool NPUSIM_UNIQUE_NAME =        \
      ::npusim::add_struct(#owner, ::npusim::describe_struct<Name>);
