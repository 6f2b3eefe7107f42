// What the vendor's build gives a project's kernel, before its first line.
#pragma once

#include "npusim/builtins.h"
#include "npusim/project/template_keys.h"

// The kernel's `workspace` is the user's part, past the system's.
#define NPUSIM_USER_WORKSPACE

namespace npusim {

template <uint64_t dtype>
struct KeyType;
#define NPUSIM_DTYPE(name, number, bits, Type) \
  template <>                                  \
  struct KeyType<number> {                     \
    using type = Type;                         \
  };
NPUSIM_DTYPES(NPUSIM_DTYPE)
#undef NPUSIM_DTYPE

}  // namespace npusim
