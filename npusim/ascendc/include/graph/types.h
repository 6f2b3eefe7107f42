// The element types and formats that host code names, and its status codes.
#pragma once

#include <stddef.h>
#include <stdint.h>

// A line gives the name, the number, the bits of an element, and a kernel's C++ type.
#define NPUSIM_DTYPES(X)                \
  X(FLOAT, 0, 32, float)                \
  X(FLOAT16, 1, 16, half)               \
  X(INT8, 2, 8, int8_t)                 \
  X(INT32, 3, 32, int32_t)              \
  X(UINT8, 4, 8, uint8_t)               \
  X(INT16, 6, 16, int16_t)              \
  X(UINT16, 7, 16, uint16_t)            \
  X(UINT32, 8, 32, uint32_t)            \
  X(INT64, 9, 64, int64_t)              \
  X(UINT64, 10, 64, uint64_t)           \
  X(DOUBLE, 11, 64, double)             \
  X(BOOL, 12, 8, bool)                  \
  X(STRING, 13, 0, void)                \
  X(COMPLEX64, 16, 64, void)            \
  X(COMPLEX128, 17, 128, void)          \
  X(QINT8, 18, 8, void)                 \
  X(QINT16, 19, 16, void)               \
  X(QINT32, 20, 32, void)               \
  X(QUINT8, 21, 8, void)                \
  X(QUINT16, 22, 16, void)              \
  X(BF16, 27, 16, bfloat16_t)           \
  X(UNDEFINED, 28, 0, void)             \
  X(INT4, 29, 4, void)                  \
  X(UINT1, 30, 1, void)                 \
  X(INT2, 31, 2, void)                  \
  X(UINT2, 32, 2, void)                 \
  X(COMPLEX32, 33, 32, void)            \
  X(HIFLOAT8, 34, 8, hifloat8_t)        \
  X(FLOAT8_E5M2, 35, 8, fp8_e5m2_t)     \
  X(FLOAT8_E4M3FN, 36, 8, fp8_e4m3fn_t) \
  X(FLOAT8_E8M0, 37, 8, fp8_e8m0_t)     \
  X(FLOAT4_E2M1, 40, 4, fp4x2_e2m1_t)   \
  X(FLOAT4_E1M2, 41, 4, fp4x2_e1m2_t)

#define NPUSIM_FORMATS(X) \
  X(NCHW, 0)              \
  X(NHWC, 1)              \
  X(ND, 2)                \
  X(NC1HWC0, 3)           \
  X(FRACTAL_Z, 4)         \
  X(NC1HWC0_C04, 12)      \
  X(FRACTAL_Z_C04, 13)    \
  X(CHWN, 14)             \
  X(HWCN, 16)             \
  X(C1HWNCoC0, 25)        \
  X(NDHWC, 27)            \
  X(FRACTAL_ZZ, 28)       \
  X(FRACTAL_NZ, 29)       \
  X(NCDHW, 30)            \
  X(DHWCN, 31)            \
  X(NDC1HWC0, 32)         \
  X(FRACTAL_Z_3D, 33)     \
  X(CN, 34)               \
  X(NC, 35)               \
  X(RESERVED, 40)         \
  X(ALL, 41)              \
  X(NCL, 47)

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
