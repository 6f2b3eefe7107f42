// Conversions of tensors.
#pragma once

#include "npusim/api/vector.h"

namespace npusim {

// The register that SetDeqScale writes, or the table that it points to.
struct Scaling {
  int64_t word = to_bits(half(1));
  bool is_set = IS_3510;  // Before that, it holds what the last kernel left.
  Operand table{NOWHERE, 0, 0};
};

inline int64_t scaling_word(float scale, int16_t offset, bool is_signed) {
  return to_bits(scale) | int64_t{offset & 0x1FF} << 37 | int64_t{is_signed} << 46;
}

inline int64_t scaling(Site site) {
  if (!per_core<Scaling>().is_set) {
    warn(site, "operand", "this scales by a register that the kernel has not set",
         "call SetDeqScale first");
  }
  return per_core<Scaling>().word;
}

inline void set_scaling(const Scaling& given, Site site) {
  per_core<Scaling>() = given;
  tell("SetDeqScale", site);
}

template <class T, class U>
void cast(Site site, Extent extent, const AscendC::LocalTensor<T>& dst,
          const AscendC::LocalTensor<U>& src, AscendC::RoundMode mode,
          const AscendC::UnaryRepeatParams& steps = {}) {
  constexpr bool SCALES = std::is_same_v<T, half> && std::is_same_v<U, int32_t>;
  unary("Cast", site, extent, dst, src, steps,
        {SCALES ? scaling(site) : 0, static_cast<int64_t>(mode)});
}

inline void dequantize(Site site, Extent extent, Operand dst, Operand src, bool by_table,
                       bool high_half) {
  Record record = vector_record(extent, {scaling(site), high_half}).add(dst).add(src);
  const Operand& table = per_core<Scaling>().table;
  if (by_table && table.place == NOWHERE) {
    fail(site, "operand", "CastDequant with isVecDeq needs a table of scales",
         "pass a VdeqInfo to SetDeqScale, or set isVecDeq to false");
  }
  if (by_table) record.add(table);
  record.send("CastDequant", site);
}

}  // namespace npusim

namespace AscendC {

template <class T, class U>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, int64_t count,
          npusim::Site site = {}) {
  npusim::cast(site, npusim::counted(count), dst, src, mode);
}

template <class T, class U, bool isSetMask = true>
void Cast(const LocalTensor<T>& dst, const LocalTensor<U>& src, RoundMode mode, npusim::Mask mask,
          int64_t repeats, const UnaryRepeatParams& steps, npusim::Site site = {}) {
  npusim::cast(site, npusim::masked<T, U>(mask, repeats, isSetMask), dst, src, mode, steps);
}

template <class T, RoundMode mode>
void Truncate(const LocalTensor<T>& dst, const LocalTensor<T>& src, int64_t count,
              npusim::Site site = {}) {
  npusim::only_on("Truncate", site);
  npusim::cast(site, npusim::counted(count), dst, src, mode);
}

struct VdeqInfo {
  static constexpr int LANES = 16;
  float vdeqScale[LANES] = {};
  int16_t vdeqOffset[LANES] = {};
  bool vdeqSignMode[LANES] = {};

  VdeqInfo() = default;
  VdeqInfo(const float scales[], const int16_t offsets[], const bool signs[]) {
    memcpy(vdeqScale, scales, sizeof vdeqScale);
    memcpy(vdeqOffset, offsets, sizeof vdeqOffset);
    memcpy(vdeqSignMode, signs, sizeof vdeqSignMode);
  }
};

inline void SetDeqScale(half scale, npusim::Site site = {}) {
  npusim::set_scaling({npusim::to_bits(scale), true}, site);
}

inline void SetDeqScale(float scale, int16_t offset, bool isSigned, npusim::Site site = {}) {
  npusim::set_scaling({npusim::scaling_word(scale, offset, isSigned), true}, site);
}

template <class T>
void SetDeqScale(const LocalTensor<T>& table, const VdeqInfo& info, npusim::Site site = {}) {
  for (int at = 0; at < VdeqInfo::LANES; ++at) {
    const int64_t word =
        npusim::scaling_word(info.vdeqScale[at], info.vdeqOffset[at], info.vdeqSignMode[at]);
    table.SetValue(at, word, site);
  }
  npusim::set_scaling({0, true, table.operand()}, site);
}

#define NPUSIM_DEQUANTIZE(Name)                                                                   \
  template <class T, class U, bool isVecDeq = true, bool halfBlock = true>                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, int64_t count,                  \
            npusim::Site site = {}) {                                                             \
    npusim::dequantize(site, npusim::counted(count), dst.operand(), src.operand(),                \
                       isVecDeq && sizeof(T) == 1, halfBlock);                                    \
  }                                                                                               \
  template <class T, class U, bool isSetMask = true, bool isVecDeq = true, bool halfBlock = true> \
  void Name(const LocalTensor<T>& dst, const LocalTensor<U>& src, npusim::Mask mask,              \
            int64_t repeats, const UnaryRepeatParams& steps, npusim::Site site = {}) {            \
    npusim::dequantize(site, npusim::masked<T, U>(mask, repeats, isSetMask),                      \
                       dst.operand(steps.dstBlkStride, steps.dstRepStride),                       \
                       src.operand(steps.srcBlkStride, steps.srcRepStride),                       \
                       isVecDeq && sizeof(T) == 1, halfBlock);                                    \
  }
NPUSIM_DEQUANTIZE(CastDequant)
NPUSIM_DEQUANTIZE(CastDeq)
#undef NPUSIM_DEQUANTIZE

template <class = half, class = int32_t>
void AddDeqRelu(const LocalTensor<half>& dst, const LocalTensor<int32_t>& src0,
                const LocalTensor<int32_t>& src1, int64_t count, npusim::Site site = {}) {
  npusim::binary("AddDeqRelu", site, npusim::counted(count), dst, src0, src1, {},
                 {npusim::scaling(site)});
}

template <bool isSetMask = true>
void AddDeqRelu(const LocalTensor<half>& dst, const LocalTensor<int32_t>& src0,
                const LocalTensor<int32_t>& src1, npusim::Mask mask, int64_t repeats,
                const BinaryRepeatParams& steps, npusim::Site site = {}) {
  npusim::binary("AddDeqRelu", site, npusim::masked<int32_t>(mask, repeats, isSetMask), dst, src0,
                 src1, steps, {npusim::scaling(site)});
}

template <class T, class U, bool isSetMask = true>
void AddDeqRelu(const LocalTensor<T>& dst, const LocalTensor<U>& src0, const LocalTensor<U>& src1,
                npusim::Mask mask, int64_t repeats, const BinaryRepeatParams& steps,
                npusim::Site site = {}) {
  AddDeqRelu<isSetMask>(dst, src0, src1, mask, repeats, steps, site);
}

}  // namespace AscendC
