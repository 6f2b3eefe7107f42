// The cube's store.
#pragma once

#include "npusim/api/cube.h"

// In the order of `_MODES` in decoding/fixpipe.py. A `V` takes a scale for each column.
enum QuantMode_t : uint8_t {
  NoQuant,
  F322F16,
  F322BF16,
  DEQF16,
  VDEQF16,
  QF322B8_PRE,
  VQF322B8_PRE,
  REQ8,
  VREQ8,
  QF322FP8_PRE,
  VQF322FP8_PRE,
  QS322BF16_PRE,
  VQS322BF16_PRE,
  QF322F16_PRE,
  VQF322F16_PRE,
  QF322BF16_PRE,
  VQF322BF16_PRE,
  QF322F32_PRE,
  VQF322F32_PRE,
  QF322HIF8_PRE,
  VQF322HIF8_PRE,
  QF322HIF8_PRE_HYBRID,
  VQF322HIF8_PRE_HYBRID,
};

namespace AscendC {

using ::QuantMode_t;

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR, COLUMN_MAJOR };

struct FixpipeConfig {
  CO2Layout format;
  bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ};
inline constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};
inline constexpr FixpipeConfig CFG_COLUMN_MAJOR = {CO2Layout::COLUMN_MAJOR};

struct Nz2NdParams {
  int64_t ndNum = 1;
  int64_t srcNdStride = 0;
  int64_t dstNdStride = 0;
};

struct Nz2DnParams {
  int64_t dnNum = 1;
  int64_t srcNzMatrixStride = 0;
  int64_t dstDnMatrixStride = 0;
  int64_t srcNzC0Stride = 0;
};

}  // namespace AscendC

namespace npusim {

// The unit of srcNdStride, whichever struct holds it.
constexpr int64_t ND_STRIDE_ROWS = __NPU_ARCH__ == 2201 ? AscendC::BLOCK_CUBE : 1;

// What all forms of the store's parameters have.
struct StoreFields {
  int64_t nSize;
  int64_t mSize;
  int64_t srcStride;
  int64_t dstStride;
  bool reluEn;
  QuantMode_t quantPre;
  uint64_t deqScalar;
  int64_t unitFlag;
  union {
    bool isChannelSplit = false;
    bool channelSplit;
  };

  constexpr StoreFields(int64_t n = 0, int64_t m = 0, int64_t from = 0, int64_t to = 0,
                        bool relu = false, QuantMode_t mode = NoQuant, uint64_t word = 0,
                        int64_t unit = 0)
      : nSize(n),
        mSize(m),
        srcStride(from),
        dstStride(to),
        reluEn(relu),
        quantPre(mode),
        deqScalar(word),
        unitFlag(unit) {}
};

// The rest, with the source's strides in rows of a fractal.
struct StoreShape {
  AscendC::CO2Layout layout;
  bool strides_in_blocks;
  AscendC::Nz2DnParams matrices;
  int64_t halves = 0;
  int64_t sub_block = 0;
};

struct StoreRegisters {
  uint64_t word = 0;
  Operand scales = {NOWHERE, 0, 0};
  AscendC::Nz2NdParams matrices;
};

inline void store(Site site, Operand dst, Operand src, const StoreFields& fields,
                  const StoreShape& shape, Operand scales = {NOWHERE, 0, 0}) {
  const AscendC::Nz2DnParams& matrices = shape.matrices;
  copy_record(dst, src, static_cast<int64_t>(fields.deqScalar))
      .add({fields.mSize, fields.nSize, fields.srcStride, fields.dstStride, fields.reluEn,
            fields.quantPre, fields.unitFlag, fields.isChannelSplit})
      .add({static_cast<int64_t>(shape.layout), shape.strides_in_blocks, matrices.dnNum,
            matrices.srcNzMatrixStride, matrices.dstDnMatrixStride, matrices.srcNzC0Stride,
            shape.halves, shape.sub_block, scales.place, scales.address})
      .send("Fixpipe", site);
}

}  // namespace npusim

namespace AscendC {

struct FixpipeParamsV220 : npusim::StoreFields {
  int64_t ndNum = 1;
  int64_t srcNdStride = 0;
  int64_t dstNdStride = 0;

  constexpr FixpipeParamsV220() = default;
  constexpr FixpipeParamsV220(int64_t n, int64_t m, int64_t from, int64_t to, bool relu,
                              QuantMode_t mode = NoQuant, uint64_t word = 0, int64_t matrices = 1,
                              int64_t srcMatrix = 0, int64_t dstMatrix = 0, int64_t unit = 0)
      : StoreFields(n, m, from, to, relu, mode, word, unit),
        ndNum(matrices),
        srcNdStride(srcMatrix),
        dstNdStride(dstMatrix) {}

  npusim::StoreShape shape(CO2Layout layout, npusim::Site /*site*/) const {
    return {layout, true, {ndNum, srcNdStride * npusim::ND_STRIDE_ROWS, dstNdStride, 1}};
  }
};

template <CO2Layout format = CO2Layout::ROW_MAJOR>
struct FixpipeParamsArch3510 : npusim::StoreFields {
  using StoreFields::StoreFields;

  std::conditional_t<format == CO2Layout::COLUMN_MAJOR, Nz2DnParams, Nz2NdParams> params;
  int64_t dualDstCtl = 0;
  int64_t subBlockId = 0;

  npusim::StoreShape shape(CO2Layout layout, npusim::Site site) const {
    npusim::only_on("FixpipeParamsArch3510", site);
    if constexpr (format == CO2Layout::COLUMN_MAJOR) {
      return {layout, false, params, dualDstCtl, subBlockId};
    } else {
      const Nz2DnParams matrices = {params.ndNum, params.srcNdStride, params.dstNdStride, 1};
      return {layout, false, matrices, dualDstCtl, subBlockId};
    }
  }
};

// Its older name.
template <CO2Layout format = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<format>;

template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR,
          template <class> class Target, class Params = FixpipeParamsV220>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const Params& params,
             npusim::Site site = {}) {
  npusim::store(site, dst.operand(), src.operand(), params, params.shape(config.format, site));
}

template <class T, class U, const FixpipeConfig& config = CFG_ROW_MAJOR,
          template <class> class Target, class Params = FixpipeParamsV220>
void Fixpipe(const Target<T>& dst, const LocalTensor<U>& src, const LocalTensor<uint64_t>& scales,
             const Params& params, npusim::Site site = {}) {
  npusim::store(site, dst.operand(), src.operand(), params, params.shape(config.format, site),
                scales.operand());
}

struct DataCopyCO12DstParams {
  int64_t nSize = 0;
  int64_t mSize = 0;
  int64_t dstStride = 0;
  int64_t srcStride = 0;
  QuantMode_t quantPre = NoQuant;
  int64_t reluPre = 0;
  bool channelSplit = false;
  bool nz2ndEn = false;
  int64_t unitFlag = 0;
  int64_t sid = 0;

  constexpr DataCopyCO12DstParams() = default;
  constexpr DataCopyCO12DstParams(int64_t n, int64_t m, int64_t to, int64_t from, QuantMode_t mode,
                                  int64_t relu, bool splits, bool plain)
      : nSize(n),
        mSize(m),
        dstStride(to),
        srcStride(from),
        quantPre(mode),
        reluPre(relu),
        channelSplit(splits),
        nz2ndEn(plain) {}
};

template <class T, class U, template <class> class Target>
void DataCopy(const Target<T>& dst, const LocalTensor<U>& src, const DataCopyCO12DstParams& params,
              npusim::Site site = {}) {
  if (params.reluPre > 1) npusim::lack("reluPre other than 0 and 1", site);
  const auto& [word, scales, each] = npusim::per_core<npusim::StoreRegisters>();
  npusim::StoreFields fields(params.nSize, params.mSize, params.srcStride, params.dstStride,
                             params.reluPre != 0, params.quantPre, word, params.unitFlag);
  fields.isChannelSplit = params.channelSplit;
  const int64_t rows = each.srcNdStride * npusim::ND_STRIDE_ROWS;
  const CO2Layout layout = params.nz2ndEn ? CO2Layout::ROW_MAJOR : CO2Layout::NZ;
  npusim::store(site, dst.operand(), src.operand(), fields,
                {layout, true, {each.ndNum, rows, each.dstNdStride, 1}}, scales);
}

inline void SetFixpipePreQuantFlag(uint64_t word, npusim::Site site = {}) {
  npusim::per_core<npusim::StoreRegisters>().word = word;
  npusim::set_register(site);
}

inline void SetFixpipeNz2ndFlag(int64_t matrices, int64_t srcStride, int64_t dstStride,
                                npusim::Site site = {}) {
  npusim::per_core<npusim::StoreRegisters>().matrices = {matrices, srcStride, dstStride};
  npusim::set_register(site);
}

template <class T, bool setRelu = false>
void SetFixPipeConfig(const LocalTensor<T>& scales, bool clearsUnitFlags = false,
                      npusim::Site site = {}) {
  static_assert(!setRelu, "SetFixPipeConfig takes only the scales of quantisation");
  npusim::per_core<npusim::StoreRegisters>().scales = scales.operand();
  npusim::tell(clearsUnitFlags ? "clear the unit flags" : "set a register", site);
}

template <class T>
void SetFixPipeConfig(const LocalTensor<T>& /*relu*/, const LocalTensor<T>& scales,
                      bool clearsUnitFlags = false, npusim::Site site = {}) {
  SetFixPipeConfig(scales, clearsUnitFlags, site);
}

}  // namespace AscendC
