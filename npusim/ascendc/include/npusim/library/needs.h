// How much scratch npusim's library functions need. The figures come from their table.
#pragma once

#include <algorithm>

#include "graph/tensor.h"
#include "npusim/library/choices.h"
#include "tiling/platform/platform_ascendc.h"

namespace AscendC {

using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;

}  // namespace AscendC

namespace npusim {

// As in library/formulas.py.
struct Need {
  int64_t element_bits, column_bits, row_bytes, kept_bytes;

  // For one tile of a matrix. It is never 0, since callers allocate it and divide by it.
  uint32_t bytes(int64_t rows, int64_t columns, int64_t all_rows = 1) const {
    const int64_t lanes = (columns + 15) / 16 * 16;
    const int64_t total =
        lanes * (rows * element_bits + column_bits) / 8 + rows * row_bytes + all_rows * kept_bytes;
    return static_cast<uint32_t>(std::clamp<int64_t>((total + 31) / 32 * 32, 32, UINT32_MAX - 31));
  }
};

struct Sizes {
  uint32_t most, least;

  bool into(uint32_t& maxValue, uint32_t& minValue) const {
    maxValue = most, minValue = least;
    return true;
  }
};

inline int64_t columns_of(const ge::Shape& shape) {
  return shape.GetDimNum() == 0 ? 0 : shape.GetDim(shape.GetDimNum() - 1);
}

inline int64_t rows_of(const ge::Shape& shape) {
  return columns_of(shape) == 0 ? 0 : shape.GetShapeSize() / columns_of(shape);
}

// For elements of 2 and of 4 bytes.
struct Needs {
  Need narrow, wide;

  Need of(uint32_t itemsize) const {
    if (itemsize == 8)
      return {2 * wide.element_bits, 2 * wide.column_bits, wide.row_bytes, wide.kept_bytes};
    return itemsize == 4 ? wide : narrow;
  }

  // The least is for one repeat at a time.
  Sizes by_lanes(const ge::Shape& shape, uint32_t itemsize) const {
    return {of(itemsize).bytes(1, std::max<int64_t>(shape.GetShapeSize(), 64)),
            of(itemsize).bytes(1, 64)};
  }

  // The least is for one row at a time.
  Sizes by_rows(int64_t rows, int64_t columns, uint32_t itemsize) const {
    const Need need = of(itemsize);
    return {need.bytes(std::max<int64_t>(rows, 1), columns, rows), need.bytes(1, columns, rows)};
  }

  Sizes by_rows(const ge::Shape& shape, uint32_t itemsize) const {
    return by_rows(rows_of(shape), columns_of(shape), itemsize);
  }

  // The least is for one repeat of each row at a time.
  Sizes by_columns(int64_t rows, int64_t columns, uint32_t itemsize) const {
    const Need need = of(itemsize);
    return {need.bytes(rows, columns, rows),
            need.bytes(rows, std::min<int64_t>(columns, 64), rows)};
  }

  void factors(uint32_t itemsize, uint32_t& times, uint32_t& extra_bytes) const {
    const Need need = of(itemsize);
    const int64_t bits = 8 * std::max<int64_t>(itemsize, 1);
    times = std::max<int64_t>((need.element_bits + need.column_bits + bits - 1) / bits, 1);
    extra_bytes = need.row_bytes;
  }
};

}  // namespace npusim

// The queries of one bound, from that of both.
#define NPUSIM_BOUND(Name, Bound, chosen)                             \
  template <class... Arguments>                                       \
  uint32_t Get##Name##Bound##TmpSize(const Arguments&... arguments) { \
    uint32_t most = 0, least = 0;                                     \
    Get##Name##MaxMinTmpSize(arguments..., most, least);              \
    return chosen;                                                    \
  }
#define NPUSIM_EACH_BOUND(Name) NPUSIM_BOUND(Name, Max, most) NPUSIM_BOUND(Name, Min, least)

// The usual queries of a function that works lane by lane. Some take the platform or a config
// first.
#define NPUSIM_QUERIES(Name, NEEDS)                                                              \
  inline bool Get##Name##MaxMinTmpSize(const TensorShape& shape, uint32_t itemsize, bool,        \
                                       uint32_t& maxValue, uint32_t& minValue) {                 \
    return npusim::needs::NEEDS.by_lanes(shape, itemsize).into(maxValue, minValue);              \
  }                                                                                              \
  template <class First>                                                                         \
  bool Get##Name##MaxMinTmpSize(const First&, const TensorShape& shape, uint32_t itemsize, bool, \
                                uint32_t& maxValue, uint32_t& minValue) {                        \
    return npusim::needs::NEEDS.by_lanes(shape, itemsize).into(maxValue, minValue);              \
  }                                                                                              \
  inline void Get##Name##TmpBufferFactorSize(uint32_t itemsize, uint32_t& times,                 \
                                             uint32_t& extraBytes) {                             \
    npusim::needs::NEEDS.factors(itemsize, times, extraBytes);                                   \
  }                                                                                              \
  template <class First>                                                                         \
  void Get##Name##TmpBufferFactorSize(const First&, uint32_t itemsize, uint32_t& times,          \
                                      uint32_t& extraBytes) {                                    \
    npusim::needs::NEEDS.factors(itemsize, times, extraBytes);                                   \
  }
