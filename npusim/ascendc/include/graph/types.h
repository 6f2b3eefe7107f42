// The element types and formats that host code names, and its status codes.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "npusim/graph_tables.h"

namespace ge {

using char_t = char;
using float32_t = float;
using float64_t = double;

using graphStatus = uint32_t;
using Status = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;
constexpr Status SUCCESS = GRAPH_SUCCESS;
constexpr Status FAILED = GRAPH_FAILED;

constexpr int64_t UNKNOWN_DIM = -1;
constexpr int64_t UNKNOWN_DIM_NUM = -2;

#define NPUSIM_DTYPE(name, number, bits, Type) DT_##name = number,
enum DataType { NPUSIM_DTYPES(NPUSIM_DTYPE) DT_MAX };
#undef NPUSIM_DTYPE

#define NPUSIM_FORMAT(name, number) FORMAT_##name = number,
enum Format { NPUSIM_FORMATS(NPUSIM_FORMAT) FORMAT_MAX = 0xFF };
#undef NPUSIM_FORMAT

// -1 for a type that has no size.
constexpr int64_t GetSizeInBytes(int64_t elements, DataType type) {
#define NPUSIM_DTYPE(name, number, bits, Type) {number, bits},
  constexpr int SIZES[][2] = {NPUSIM_DTYPES(NPUSIM_DTYPE)};
#undef NPUSIM_DTYPE
  for (const auto& size : SIZES) {
    if (size[0] == type && size[1] != 0) return (elements * size[1] + 7) / 8;
  }
  return -1;
}

constexpr int GetSizeByDataType(DataType type) { return static_cast<int>(GetSizeInBytes(1, type)); }

constexpr int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }

constexpr const char* GetFormatName(Format format) {
#define NPUSIM_FORMAT(name, number) \
  if (format == FORMAT_##name) return #name;
  NPUSIM_FORMATS(NPUSIM_FORMAT)
#undef NPUSIM_FORMAT
  return "UNKNOWN";
}

}  // namespace ge
