// What fills the cube's memories.
#pragma once

#include "npusim/api/cube.h"

namespace AscendC {

constexpr int32_t PAD_SIZE = 4;

struct Dn2NzParams {
  int64_t dnNum;
  int64_t nValue;
  int64_t dValue;
  int64_t srcDnMatrixStride;
  int64_t srcDValue;
  int64_t dstNzC0Stride;
  int64_t dstNzNStride;
  int64_t dstNzMatrixStride;

  constexpr Dn2NzParams() : Dn2NzParams(0, 0, 0, 0, 0, 0, 0, 0) {}
  constexpr Dn2NzParams(int64_t matrices, int64_t rows, int64_t columns, int64_t srcMatrix,
                        int64_t srcColumn, int64_t dstColumn, int64_t dstRow, int64_t dstMatrix)
      : dnNum(matrices),
        nValue(rows),
        dValue(columns),
        srcDnMatrixStride(srcMatrix),
        srcDValue(srcColumn),
        dstNzC0Stride(dstColumn),
        dstNzNStride(dstRow),
        dstNzMatrixStride(dstMatrix) {}
};

struct LoadData2DParams {
  int64_t startIndex = 0;
  int64_t repeatTimes = 0;
  int64_t srcStride = 0;
  int64_t sid = 0;
  int64_t dstGap = 0;
  bool ifTranspose = false;
  int64_t addrMode = 0;

  constexpr LoadData2DParams() = default;
  constexpr LoadData2DParams(int64_t first, int64_t repeats, int64_t stride, int64_t /*sid*/,
                             int64_t gap, bool transposes, int64_t backwards)
      : startIndex(first),
        repeatTimes(repeats),
        srcStride(stride),
        dstGap(gap),
        ifTranspose(transposes),
        addrMode(backwards) {}
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2DParamsV2 {
  int64_t mStartPosition = 0;
  int64_t kStartPosition = 0;
  int64_t mStep = 0;
  int64_t kStep = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
  bool ifTranspose = false;
  int64_t sid = 0;

  constexpr LoadData2DParamsV2() = default;
  constexpr LoadData2DParamsV2(int64_t row, int64_t column, int64_t down, int64_t across,
                               int64_t from, int64_t to, bool transposes, int64_t /*sid*/)
      : mStartPosition(row),
        kStartPosition(column),
        mStep(down),
        kStep(across),
        srcStride(from),
        dstStride(to),
        ifTranspose(transposes) {}
};

struct LoadData2DMxParams {
  int64_t xStartPosition = 0;
  int64_t yStartPosition = 0;
  int64_t xStep = 0;
  int64_t yStep = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
};

struct LoadData2dTransposeParams {
  int64_t startIndex = 0;
  int64_t repeatTimes = 0;
  int64_t srcStride = 0;
  int64_t dstGap = 0;
  int64_t dstFracGap = 0;
  int64_t addrMode = 0;

  constexpr LoadData2dTransposeParams() = default;
  constexpr LoadData2dTransposeParams(int64_t first, int64_t repeats, int64_t stride, int64_t gap,
                                      int64_t gapWithin, int64_t backwards = 0)
      : startIndex(first),
        repeatTimes(repeats),
        srcStride(stride),
        dstGap(gap),
        dstFracGap(gapWithin),
        addrMode(backwards) {}
};

struct LoadData2dTransposeParamsV2 {
  int64_t startIndex = 0;
  int64_t repeatTimes = 0;
  int64_t srcStride = 0;
  int64_t dstGap = 0;
  int64_t dstFracGap = 0;
  int64_t srcFracGap = 0;
  int64_t addrMode = 0;
};

template <class T>
struct LoadData3DParamsV2 {
  uint8_t padList[PAD_SIZE] = {};
  int64_t l1H = 0;
  int64_t l1W = 0;
  int64_t channelSize = 0;
  int64_t kExtension = 0;
  int64_t mExtension = 0;
  int64_t kStartPt = 0;
  int64_t mStartPt = 0;
  int64_t strideW = 1;
  int64_t strideH = 1;
  int64_t filterW = 1;
  int64_t filterH = 1;
  int64_t dilationFilterW = 1;
  int64_t dilationFilterH = 1;
  bool enTranspose = false;
  bool enSmallK = false;
  T padValue{};
  bool filterSizeW = false;
  bool filterSizeH = false;
  bool fMatrixCtrl = false;

  LoadData3DParamsV2() = default;
  LoadData3DParamsV2(const uint8_t pads[PAD_SIZE], int64_t height, int64_t width, int64_t channels,
                     int64_t columns, int64_t rows, int64_t column, int64_t row, int64_t stepW,
                     int64_t stepH, int64_t tapsW, int64_t tapsH, int64_t dilationW,
                     int64_t dilationH, bool transposes, bool /*enSmallK*/, T padding,
                     bool wideFilter = false, bool tallFilter = false, bool right = false)
      : padList{pads[0], pads[1], pads[2], pads[3]},
        l1H(height),
        l1W(width),
        channelSize(channels),
        kExtension(columns),
        mExtension(rows),
        kStartPt(column),
        mStartPt(row),
        strideW(stepW),
        strideH(stepH),
        filterW(tapsW),
        filterH(tapsH),
        dilationFilterW(dilationW),
        dilationFilterH(dilationH),
        enTranspose(transposes),
        padValue(padding),
        filterSizeW(wideFilter),
        filterSizeH(tallFilter),
        fMatrixCtrl(right) {}
};

struct LoadData3DParamsV2Pro {
  int64_t channelSize = 0;
  bool enTranspose = false;
  bool enSmallK = false;
  bool filterSizeW = false;
  bool filterSizeH = false;
  bool fMatrixCtrl = false;
  uint64_t extConfig = 0;
  uint64_t filterConfig = 0x010101010101;
};

struct IsResetLoad3dConfig {
  bool isSetFMatrix = true;
  bool isSetPadding = true;
};
inline constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG;

enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

struct LoadDataRepeatParam {
  int64_t repeatStride;
  int64_t repeatTime;
  int64_t repeatMode;
  int64_t dstStride;

  constexpr LoadDataRepeatParam(int64_t stride = 0, int64_t repeats = 1, int64_t alongK = 0,
                                int64_t to = 0)
      : repeatStride(stride), repeatTime(repeats), repeatMode(alongK), dstStride(to) {}
};
using LoadDataRepeatParamWithStride = LoadDataRepeatParam;

template <class T>
struct InitConstValueParams {
  int64_t repeatTimes = 0;
  int64_t blockNum = 0;
  int64_t dstGap = 0;
  T initValue{};

  InitConstValueParams() = default;
  InitConstValueParams(int64_t repeats, int64_t blocks, int64_t gap, T value)
      : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
};

}  // namespace AscendC

namespace npusim {

struct ImageRegisters {
  struct Image {
    int64_t height;
    int64_t width;
    uint8_t pads[AscendC::PAD_SIZE];
  };

  Image images[2] = {};  // By FmatrixMode.
  int64_t padding = 0;
  int64_t boundary_bytes = 0;
  AscendC::LoadDataRepeatParam repeat;
};

template <class T>
void load_image(Site site, Operand dst, Operand src, const AscendC::LoadData3DParamsV2<T>& load,
                AscendC::IsResetLoad3dConfig sets) {
  auto& registers = per_core<ImageRegisters>();
  ImageRegisters::Image& image = registers.images[load.fMatrixCtrl];
  const uint8_t* pads = load.padList;
  if (sets.isSetFMatrix) image = {load.l1H, load.l1W, {pads[0], pads[1], pads[2], pads[3]}};
  if (sets.isSetPadding) registers.padding = to_bits(load.padValue);
  const AscendC::LoadDataRepeatParam& repeat = registers.repeat;
  copy_record(dst, src, registers.padding)
      .add({image.height, image.pads[2], image.pads[3], load.filterH + 256 * load.filterSizeH,
            load.strideH, load.dilationFilterH})
      .add({image.width, image.pads[0], image.pads[1], load.filterW + 256 * load.filterSizeW,
            load.strideW, load.dilationFilterW})
      .add({load.channelSize, load.mStartPt, load.mExtension, load.kStartPt, load.kExtension,
            load.enTranspose, registers.boundary_bytes})
      .add({repeat.repeatTime, repeat.repeatStride, repeat.repeatMode, IS_3510 * repeat.dstStride})
      .send("LoadData of an image", site);
}

}  // namespace npusim

namespace AscendC {

// The parameters' type is deduced, so that a list in braces means Nd2NzParams.
template <class T, bool enableSmallC0 = false, class Params,
          class = std::enable_if_t<std::is_same_v<Params, Dn2NzParams>>>
void DataCopy(const LocalTensor<T>& dst, const GlobalTensor<T>& src, const Params& shape,
              npusim::Site site = {}) {
  if (enableSmallC0 && shape.dValue <= 4) npusim::lack("DataCopy with enableSmallC0", site);
  npusim::copy_record(dst.operand(), src.operand())
      .add({shape.dnNum, shape.nValue, shape.dValue, shape.srcDnMatrixStride, shape.srcDValue,
            shape.dstNzC0Stride, shape.dstNzNStride, shape.dstNzMatrixStride})
      .send("DataCopy from DN to NZ", site);
}

// The copy of a bias may widen it.
template <class T, class U, class = std::enable_if_t<!std::is_same_v<T, U>>>
void DataCopy(const LocalTensor<T>& dst, const LocalTensor<U>& src, const DataCopyParams& bursts,
              npusim::Site site = {}) {
  npusim::copy_bursts(site, dst.operand(), src.operand(), bursts);
}

template <class T, uint8_t subBlockId = 0>
void DataCopyL1ToUB(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                    const DataCopyParams& bursts, npusim::Site site = {}) {
  npusim::copy_record(dst.operand(), src.operand())
      .add({subBlockId, bursts.blockCount, bursts.blockLen, bursts.srcStride, bursts.dstStride})
      .send("DataCopyL1ToUB", site);
}

template <class T, uint8_t subBlockId = 0>
void DataCopyL1ToUB(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
                    npusim::Site site = {}) {
  const DataCopyParams burst(1, npusim::bytes_of<T>(count) / npusim::BLOCK_BYTES, 0, 0);
  DataCopyL1ToUB<T, subBlockId>(dst, src, burst, site);
}

template <class T, template <class> class Source>
void LoadData(const LocalTensor<T>& dst, const Source<T>& src, const LoadData2DParams& load,
              npusim::Site site = {}) {
  npusim::copy_record(dst.operand(), src.operand())
      .add({load.startIndex, load.repeatTimes, load.srcStride, load.dstGap, load.ifTranspose,
            load.addrMode})
      .send("LoadData", site);
}

template <class T, template <class> class Source>
void LoadData(const LocalTensor<T>& dst, const Source<T>& src, const LoadData2DParamsV2& load,
              npusim::Site site = {}) {
  npusim::only_on("LoadData2DParamsV2", site);
  npusim::copy_record(dst.operand(), src.operand())
      .add({load.mStartPosition, load.kStartPosition, load.mStep, load.kStep, load.srcStride,
            load.dstStride, load.ifTranspose})
      .send("LoadData of a matrix", site);
}

template <class T, class U = T>
void LoadData(const LocalTensor<U>& dst, const LocalTensor<T>& src,
              const LocalTensor<fp8_e8m0_t>& scales, const LoadData2DParamsV2& load,
              const LoadData2DMxParams& mx, npusim::Site site = {}) {
  LoadData(dst.template ReinterpretCast<T>(), src, load, site);
  npusim::copy_record(dst.operand(), scales.operand())
      .add({mx.xStartPosition, mx.yStartPosition, mx.xStep, mx.yStep, mx.srcStride, mx.dstStride})
      .send("LoadData of scales", site);
}

template <class T, class U>
void LoadDataWithSparse(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                        const LocalTensor<U>& indices, const LoadData2DParams& load,
                        npusim::Site site = {}) {
  LoadData(dst, src, LoadData2DParams(load.startIndex, load.repeatTimes, 1, 0, 0, false, 0), site);
  npusim::copy_record(dst.operand(), indices.operand())
      .add({load.startIndex, load.repeatTimes})
      .send("LoadData of indices", site);
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParams& load, npusim::Site site = {}) {
  npusim::copy_record(dst.operand(), src.operand())
      .add({load.startIndex, load.repeatTimes, load.srcStride, load.dstGap, load.dstFracGap,
            load.addrMode})
      .send("LoadDataWithTranspose", site);
}

template <class T>
void LoadDataWithTranspose(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                           const LoadData2dTransposeParamsV2& load, npusim::Site site = {}) {
  npusim::only_on("LoadData2dTransposeParamsV2", site);
  if (sizeof(T) == 4) npusim::lack("LoadData2dTransposeParamsV2 for 32-bit elements", site);
  npusim::copy_record(dst.operand(), src.operand())
      .add({load.startIndex, load.repeatTimes, load.srcStride, load.dstGap, load.dstFracGap,
            load.addrMode, load.srcFracGap})
      .send("LoadDataWithTranspose", site);
}

template <class T, const IsResetLoad3dConfig& sets = IS_RESER_LOAD3D_DEFAULT_CONFIG>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src,
              const LoadData3DParamsV2<npusim::Given<T>>& load, npusim::Site site = {}) {
  npusim::load_image(site, dst.operand(), src.operand(), load, sets);
}

template <class T, const IsResetLoad3dConfig& sets = IS_RESER_LOAD3D_DEFAULT_CONFIG>
void LoadDataWithStride(const LocalTensor<T>& dst, const LocalTensor<T>& src,
                        const LoadData3DParamsV2<npusim::Given<T>>& load, npusim::Site site = {}) {
  npusim::only_on("LoadDataWithStride", site);
  npusim::load_image(site, dst.operand(), src.operand(), load, sets);
}

template <class T>
void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src,
              const LoadData3DParamsV2Pro& load, npusim::Site site = {}) {
  const auto extent = [&](unsigned at) { return static_cast<uint16_t>(load.extConfig >> 16 * at); };
  const auto filter = [&](unsigned at) {
    return static_cast<uint8_t>(load.filterConfig >> 8 * at);
  };
  const uint8_t unread[PAD_SIZE] = {};
  const LoadData3DParamsV2<T> unpacked(unread, 0, 0, load.channelSize, extent(0), extent(1),
                                       extent(2), extent(3), filter(0), filter(1), filter(2),
                                       filter(3), filter(4), filter(5), load.enTranspose, false, {},
                                       load.filterSizeW, load.filterSizeH, load.fMatrixCtrl);
  npusim::load_image(site, dst.operand(), src.operand(), unpacked, {false, false});
}

inline void SetFmatrix(int64_t height, int64_t width, const uint8_t pads[PAD_SIZE],
                       FmatrixMode side, npusim::Site site = {}) {
  auto& image = npusim::per_core<npusim::ImageRegisters>().images[static_cast<int>(side)];
  image = {height, width, {pads[0], pads[1], pads[2], pads[3]}};
  npusim::set_register(site);
}

template <class T>
void SetLoadDataPaddingValue(T value, npusim::Site site = {}) {
  npusim::per_core<npusim::ImageRegisters>().padding = npusim::to_bits(value);
  npusim::set_register(site);
}

inline void SetLoadDataBoundary(uint32_t bytes, npusim::Site site = {}) {
  npusim::only_on<2201>("SetLoadDataBoundary", site);
  npusim::per_core<npusim::ImageRegisters>().boundary_bytes = bytes;
  npusim::set_register(site);
}

inline void SetLoadDataRepeat(const LoadDataRepeatParam& repeat, npusim::Site site = {}) {
  npusim::per_core<npusim::ImageRegisters>().repeat = repeat;
  npusim::set_register(site);
}

inline void SetLoadDataRepeatWithStride(const LoadDataRepeatParam& repeat, npusim::Site site = {}) {
  npusim::only_on("SetLoadDataRepeatWithStride", site);
  SetLoadDataRepeat(repeat, site);
}

template <class T>
void Fill(const LocalTensor<T>& dst, const InitConstValueParams<npusim::Given<T>>& fill,
          npusim::Site site = {}) {
  npusim::copy_record(dst.operand(), dst.operand(), npusim::to_bits(fill.initValue))
      .add({fill.repeatTimes, fill.blockNum, fill.dstGap})
      .send("Fill", site);
}

// Its older name.
template <class T>
void InitConstValue(const LocalTensor<T>& dst, const InitConstValueParams<npusim::Given<T>>& fill,
                    npusim::Site site = {}) {
  Fill(dst, fill, site);
}

}  // namespace AscendC
