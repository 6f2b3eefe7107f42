// Copies between GM and a core, and within UB; atomics.
#pragma once

#include "npusim/api/vector.h"

namespace AscendC {

struct DataCopyParams {
  int64_t blockCount = 1;
  int64_t blockLen = 0;
  union {
    int64_t srcStride = 0;
    int64_t srcGap;
  };
  union {
    int64_t dstStride = 0;
    int64_t dstGap;
  };

  constexpr DataCopyParams() {}
  constexpr DataCopyParams(int64_t count, int64_t length, int64_t srcGap, int64_t dstGap)
      : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap) {}
};

struct DataCopyExtParams {
  int64_t blockCount = 1;
  int64_t blockLen = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
  int64_t rsv = 0;

  constexpr DataCopyExtParams() = default;
  constexpr DataCopyExtParams(int64_t count, int64_t bytes, int64_t srcGap, int64_t dstGap,
                              int64_t reserved)
      : blockCount(count), blockLen(bytes), srcStride(srcGap), dstStride(dstGap), rsv(reserved) {}
};

template <class T>
struct DataCopyPadExtParams {
  bool isPad = false;
  int64_t leftPadding = 0;
  int64_t rightPadding = 0;
  T paddingValue{};

  constexpr DataCopyPadExtParams() = default;
  constexpr DataCopyPadExtParams(bool pads, int64_t left, int64_t right, T value)
      : isPad(pads), leftPadding(left), rightPadding(right), paddingValue(value) {}
};

// Its value is the bits of an element.
struct DataCopyPadParams : DataCopyPadExtParams<uint64_t> {
  using DataCopyPadExtParams::DataCopyPadExtParams;
};

enum class PaddingMode : uint8_t { Normal, Compact };

struct SliceInfo {
  uint32_t startIndex = 0;
  uint32_t endIndex = 31;
  uint32_t stride = 0;
  uint32_t burstLen = 1;
  uint32_t shapeValue = 0;
};

struct Nd2NzParams {
  int64_t ndNum = 0;
  int64_t nValue = 0;
  int64_t dValue = 0;
  int64_t srcNdMatrixStride = 0;
  int64_t srcDValue = 0;
  int64_t dstNzC0Stride = 0;
  int64_t dstNzNStride = 0;
  int64_t dstNzMatrixStride = 0;

  constexpr Nd2NzParams() = default;
  constexpr Nd2NzParams(int64_t matrices, int64_t rows, int64_t columns, int64_t srcMatrix,
                        int64_t srcRow, int64_t dstColumn, int64_t dstRow, int64_t dstMatrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(srcMatrix),
        srcDValue(srcRow),
        dstNzC0Stride(dstColumn),
        dstNzNStride(dstRow),
        dstNzMatrixStride(dstMatrix) {}
};

struct Nz2NdParamsFull {
  int64_t ndNum = 1;
  int64_t nValue = 0;
  int64_t dValue = 0;
  int64_t srcNdMatrixStride = 1;
  int64_t srcNStride = 0;
  int64_t dstDStride = 0;
  int64_t dstNdMatrixStride = 1;

  constexpr Nz2NdParamsFull() = default;
  constexpr Nz2NdParamsFull(int64_t matrices, int64_t rows, int64_t columns, int64_t srcMatrix,
                            int64_t srcColumn, int64_t dstRow, int64_t dstMatrix)
      : ndNum(matrices),
        nValue(rows),
        dValue(columns),
        srcNdMatrixStride(srcMatrix),
        srcNStride(srcColumn),
        dstDStride(dstRow),
        dstNdMatrixStride(dstMatrix) {}
};

struct NdDmaConfig {
  static constexpr uint16_t unsetPad = 0xFFFF;
  bool isNearestValueMode = false;
  uint16_t loopLpSize = unsetPad;
  uint16_t loopRpSize = unsetPad;
  bool ascOptimize = false;
};
inline constexpr NdDmaConfig kDefaultNdDmaConfig;

// The innermost axis comes first.
template <uint8_t dims>
struct NdDmaLoopInfo {
  int64_t loopSrcStride[dims] = {};
  int64_t loopDstStride[dims] = {};
  int64_t loopSize[dims] = {};
  int64_t loopLpSize[dims] = {};
  int64_t loopRpSize[dims] = {};
};

template <class T, uint8_t dims>
struct NdDmaParams {
  NdDmaLoopInfo<dims> loopInfo;
  T constantValue;
};

// Their older names.
using MultiCopyConfig = NdDmaConfig;
template <uint8_t dims>
using MultiCopyLoopInfo = NdDmaLoopInfo<dims>;
template <class T, uint8_t dims>
using MultiCopyParams = NdDmaParams<T, dims>;

enum class DataCopyMVType : uint8_t { UB_TO_OUT, OUT_TO_UB };

struct LoopModeParams {
  int64_t loop1Size = 0;
  int64_t loop2Size = 0;
  int64_t loop1SrcStride = 0;
  int64_t loop1DstStride = 0;
  int64_t loop2SrcStride = 0;
  int64_t loop2DstStride = 0;
};

struct CopyRepeatParams {
  int64_t dstStride = 1;
  int64_t srcStride = 1;
  int64_t dstRepeatSize = 8;
  int64_t srcRepeatSize = 8;
};

}  // namespace AscendC

namespace npusim {

// The address in GM and the padding's value come first: they alone can change without making a new
// instruction.
inline Record copy_record(Operand dst, Operand src, int64_t padding = 0) {
  int64_t outside = 0;
  for (Operand* side : {&dst, &src}) {
    if (side->place == IN_GM) {
      if ((side->past_l2 & (side == &dst ? AscendC::WRITE : AscendC::READ)) != 0)
        side->place = IN_GM_PAST_L2;
      outside = side->address;
      side->address = 0;
    }
  }
  return {outside, padding, dst.place, dst.address, dst.type, src.place, src.address, src.type};
}

inline void copy_bursts(Site site, Operand dst, Operand src,
                        const AscendC::DataCopyParams& bursts) {
  copy_record(dst, src)
      .add({bursts.blockCount, bursts.blockLen, bursts.srcStride, bursts.dstStride})
      .send("DataCopy of bursts", site);
}

// The manual's rule is `count * sizeof(T)`, which for int4 is twice what the elements take.
template <class T>
int64_t copied_bytes(int64_t count, Site site) {
  if constexpr (BITS<T> < 8) {
    warn(site, "operand",
         "the manual gives DataCopy by count no int4b_t; npusim moves a byte, which holds two "
         "elements, for each of the count",
         "copy the tensors as int8_t");
  }
  return count * static_cast<int64_t>(sizeof(T));
}

template <class Params>
void copy_padded(Site site, Operand dst, Operand src, const Params& bursts,
                 AscendC::PaddingMode mode, bool pads = false, int64_t left = 0, int64_t right = 0,
                 int64_t padding = 0) {
  constexpr bool WIDE = std::is_same_v<Params, AscendC::DataCopyExtParams>;
  copy_record(dst, src, padding)
      .add({bursts.blockCount, bursts.blockLen, bursts.srcStride, bursts.dstStride, WIDE,
            static_cast<int64_t>(mode), pads, left, right, IS_3510})
      .send("DataCopyPad", site);
}

inline void copy_slices(Site site, Operand dst, Operand src, const AscendC::SliceInfo* dst_slices,
                        const AscendC::SliceInfo* src_slices, uint32_t dims) {
  if (dims < 1 || dims > AscendC::K_MAX_DIM) fail(site, "range", "a slice has 1 to 8 dimensions");
  Record record = copy_record(dst, src);
  for (const AscendC::SliceInfo* slices : {dst_slices, src_slices}) {
    for (const AscendC::SliceInfo* each = slices; each < slices + dims; ++each) {
      record.add(
          {each->startIndex, each->endIndex, each->stride, each->burstLen, each->shapeValue});
    }
  }
  record.send("DataCopy of slices", site);
}

}  // namespace npusim

namespace AscendC {

#define NPUSIM_DATA_COPY(Dst, Src)                                                             \
  template <class T>                                                                           \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, int64_t count, npusim::Site site = {}) { \
    npusim::copy_record(dst.operand(), src.operand())                                          \
        .add({npusim::copied_bytes<T>(count, site)})                                           \
        .send("DataCopy", site);                                                               \
  }                                                                                            \
  template <class T>                                                                           \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& bursts,            \
                npusim::Site site = {}) {                                                      \
    npusim::copy_bursts(site, dst.operand(), src.operand(), bursts);                           \
  }                                                                                            \
  template <class T>                                                                           \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const SliceInfo dstSlices[],             \
                const SliceInfo srcSlices[], uint32_t dims = 1, npusim::Site site = {}) {      \
    npusim::copy_slices(site, dst.operand(), src.operand(), dstSlices, srcSlices, dims);       \
  }
NPUSIM_DATA_COPY(LocalTensor, GlobalTensor)
NPUSIM_DATA_COPY(GlobalTensor, LocalTensor)
NPUSIM_DATA_COPY(LocalTensor, LocalTensor)
#undef NPUSIM_DATA_COPY

template <class T, uint8_t dims, const NdDmaConfig& config = kDefaultNdDmaConfig>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
              const NdDmaParams<T, dims>& params, npusim::Site site = {}) {
  static_assert(dims >= 1 && dims <= 5, "DataCopy takes 1 to 5 dimensions");
  const auto either = [](uint16_t common, int64_t own) {
    return common == NdDmaConfig::unsetPad ? own : common;
  };
  const NdDmaLoopInfo<dims>& axes = params.loopInfo;
  npusim::Record record =
      npusim::copy_record(dst.operand(), src.operand(), npusim::to_bits(params.constantValue));
  record.add({config.isNearestValueMode});
  for (int at = 0; at < dims; ++at) {
    record.add({axes.loopSize[at], axes.loopDstStride[at], axes.loopSrcStride[at],
                either(config.loopLpSize, axes.loopLpSize[at]),
                either(config.loopRpSize, axes.loopRpSize[at])});
  }
  record.send("DataCopy of elements", site);
}

inline void NdDmaDci(npusim::Site site = {}) {
  npusim::only_on("NdDmaDci", site);
  npusim::tell("NdDmaDci", site);
}

inline void SetLoopModePara(const LoopModeParams& loops, DataCopyMVType way,
                            npusim::Site site = {}) {
  npusim::only_on("SetLoopModePara", site);
  npusim::tell("SetLoopModePara", site,
               {static_cast<int64_t>(way), loops.loop2Size, loops.loop2DstStride,
                loops.loop2SrcStride, loops.loop1Size, loops.loop1DstStride, loops.loop1SrcStride});
}

inline void ResetLoopModePara(DataCopyMVType way, npusim::Site site = {}) {
  npusim::only_on("ResetLoopModePara", site);
  npusim::tell("ResetLoopModePara", site, {static_cast<int64_t>(way)});
}

template <class T, bool enableSmallC0 = false, template <class> class Source>
void DataCopy(const LocalTensor<T>& dst, const Source<T>& src, const Nd2NzParams& shape,
              npusim::Site site = {}) {
  if (enableSmallC0 && shape.dValue <= 4) npusim::lack("DataCopy with enableSmallC0", site);
  npusim::copy_record(dst.operand(), src.operand())
      .add({shape.ndNum, shape.nValue, shape.dValue, shape.srcNdMatrixStride, shape.srcDValue,
            shape.dstNzC0Stride, shape.dstNzNStride, shape.dstNzMatrixStride})
      .send("DataCopy from ND to NZ", site);
}

template <class T>
void DataCopy(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Nz2NdParamsFull& shape,
              npusim::Site site = {}) {
  npusim::copy_record(dst.operand(), src.operand())
      .add({shape.ndNum, shape.nValue, shape.dValue, shape.srcNdMatrixStride, shape.srcNStride,
            shape.dstDStride, shape.dstNdMatrixStride})
      .send("DataCopy from NZ to ND", site);
}

#define NPUSIM_DATA_COPY_PAD(Bursts, Padding)                                                   \
  template <class T, PaddingMode mode = PaddingMode::Normal>                                    \
  void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Bursts& bursts, \
                   const Padding& padding, npusim::Site site = {}) {                            \
    npusim::copy_padded(site, dst.operand(), src.operand(), bursts, mode, padding.isPad,        \
                        padding.leftPadding, padding.rightPadding,                              \
                        npusim::to_bits(padding.paddingValue));                                 \
  }                                                                                             \
  template <class T, PaddingMode mode = PaddingMode::Normal>                                    \
  void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src, const Bursts& bursts, \
                   npusim::Site site = {}) {                                                    \
    npusim::copy_padded(site, dst.operand(), src.operand(), bursts, mode);                      \
  }
NPUSIM_DATA_COPY_PAD(DataCopyExtParams, DataCopyPadExtParams<T>)
NPUSIM_DATA_COPY_PAD(DataCopyParams, DataCopyPadParams)
#undef NPUSIM_DATA_COPY_PAD

template <class T, TPosition = TPosition::MAX>
void SetPadValue(T value, npusim::Site site = {}) {
  npusim::tell("SetPadValue", site, {npusim::to_bits(value)});
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, npusim::Mask mask, int64_t repeats,
          const CopyRepeatParams& steps, npusim::Site site = {}) {
  npusim::vector("Copy", site, npusim::masked<T>(mask, repeats, isSetMask),
                 {dst.operand(steps.dstStride, steps.dstRepeatSize),
                  src.operand(steps.srcStride, steps.srcRepeatSize)});
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
          npusim::Site site = {}) {
  npusim::only_on("Copy by count", site);
  npusim::unary("Copy", site, npusim::counted(count, isSetMask), dst, src);
}

#define NPUSIM_ATOMIC(Name)                                            \
  template <class T>                                                   \
  void Name(npusim::Site site = {}) {                                  \
    npusim::tell(#Name, site, {npusim::text(npusim::type_name<T>())}); \
  }
NPUSIM_ATOMIC(SetAtomicAdd)
NPUSIM_ATOMIC(SetAtomicMax)
NPUSIM_ATOMIC(SetAtomicMin)
NPUSIM_ATOMIC(SetAtomicType)
#undef NPUSIM_ATOMIC

inline void DisableDmaAtomic(npusim::Site site = {}) { npusim::tell("DisableDmaAtomic", site); }
inline void SetAtomicNone(npusim::Site site = {}) { DisableDmaAtomic(site); }

}  // namespace AscendC
