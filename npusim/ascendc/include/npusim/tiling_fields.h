// The fields of tiling data that is declared with macros, in programs and in operator projects.
#pragma once

#include <stddef.h>

// The data is a whole number of 8 B words, and so is each struct within it.
#define BEGIN_TILING_DATA_DEF(Name)                                        \
  struct alignas(8) Name {                                                 \
    static size_t GetDataSize() { return sizeof(Name); }                   \
    void SaveToBuffer(void* npusim_buffer, size_t npusim_capacity) const { \
      NPUSIM_SAVE_TILING(Name, npusim_buffer, npusim_capacity);            \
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
