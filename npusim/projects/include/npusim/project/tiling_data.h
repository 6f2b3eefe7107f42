// Tiling data that is declared with macros. projects/variants.py writes the kernel's struct.
#pragma once

#include "npusim/project/functions.h"
#include "npusim/tiling_fields.h"

#define NPUSIM_SAVE_TILING(Name, buffer, capacity)           \
  if (memcpy_s(buffer, capacity, this, sizeof(Name)) == EOK) \
  ::npusim::use_struct(::npusim::describe_struct<Name>)

// `owner` is the operator, with `_7` after it for the key 7; or a nested struct, with `Op` after
// it.
#define REGISTER_TILING_DATA_CLASS(owner, Name) \
  static const bool NPUSIM_UNIQUE_NAME =        \
      ::npusim::add_struct(#owner, ::npusim::describe_struct<Name>);
