// Calls that make mask registers, or work on them.
#pragma once

#include "npusim/registers/types.h"

namespace AscendC::Reg {

enum class MaskPattern : uint8_t {
  ALL,
  VL1,
  VL2,
  VL3,
  VL4,
  VL8,
  VL16,
  VL32,
  VL64,
  VL128,
  M3,
  M4,
  H,
  Q,
  ALLF = 15
};

}  // namespace AscendC::Reg

namespace npusim {

// Every `every`th of the first lanes, where a lane has `size` of the mask's bits.
inline AscendC::Reg::MaskReg first_lanes(int size, int64_t lanes, int every, Site site) {
  AscendC::Reg::MaskReg mask;
  step("mask", site, {mask}, {}, {"", "", size, every}, {0, lanes});
  return mask;
}

}  // namespace npusim

namespace AscendC::Reg {

template <class T, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>
MaskReg CreateMask(npusim::Site site = {}) {
  constexpr int SIZE = sizeof(T) / trait.REG_NUM, ALL = npusim::REGISTER_BYTES / SIZE;
  constexpr int LANES[] = {ALL, 1, 2, 3, 4, 8, 16, 32, 64, 128, ALL, ALL, ALL / 2, ALL / 4, 0, 0};
  constexpr int EVERY = pattern == MaskPattern::M3 ? 3 : pattern == MaskPattern::M4 ? 4 : 1;
  return npusim::first_lanes(SIZE, LANES[static_cast<int>(pattern)], EVERY, site);
}

template <class T, const RegTrait& trait = RegTraitNumOne>
MaskReg UpdateMask(uint32_t& left, npusim::Site site = {}) {
  constexpr uint32_t SIZE = sizeof(T) / trait.REG_NUM, ALL = npusim::REGISTER_BYTES / SIZE;
  const uint32_t lanes = left < ALL ? left : ALL;
  left -= lanes;
  return npusim::first_lanes(SIZE, lanes, 1, site);
}

#define NPUSIM_ON_MASKS(Name, opcode)                                                     \
  inline void Name(MaskReg& dst, const MaskReg& a, const MaskReg& b, const MaskReg& mask, \
                   npusim::Site site = {}) {                                              \
    npusim::step(opcode, site, {dst}, {a, b, mask});                                      \
  }

NPUSIM_ON_MASKS(And, "mask_and")
NPUSIM_ON_MASKS(Or, "mask_or")
NPUSIM_ON_MASKS(Xor, "mask_xor")
NPUSIM_ON_MASKS(Select, "select")

inline void Not(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("mask_not", site, {dst}, {src, mask});
}

inline void Move(MaskReg& dst, const MaskReg& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("masked", site, {dst}, {src, mask});
}

template <class T>
MaskReg MoveMask(npusim::Site site = {}) {
  MaskReg words[2];
  for (int at = 0; at < 2; ++at) {
    npusim::step("mask_from_word", site, {words[at]}, {}, {"", "", sizeof(T), 0, 64 * at},
                 {0, npusim::inquire("MoveMask", site, {at})});
  }
  Select(words[0], words[0], words[1], words[0], site);
  return words[0];
}

template <class T>
void Interleave(MaskReg& low, MaskReg& high, const MaskReg& a, const MaskReg& b,
                npusim::Site site = {}) {
  npusim::step("interleave", site, {low, high}, {a, b}, {"", "", sizeof(T)});
}

template <class T>
void DeInterleave(MaskReg& even, MaskReg& odd, const MaskReg& a, const MaskReg& b,
                  npusim::Site site = {}) {
  npusim::step("deinterleave", site, {even, odd}, {a, b}, {"", "", sizeof(T)});
}

template <HighLowPart part = HighLowPart::LOWEST>
void Pack(MaskReg& dst, const MaskReg& src, npusim::Site site = {}) {
  npusim::step("pack", site, {dst}, {src}, {npusim::half_named(part)});
}

template <HighLowPart part = HighLowPart::LOWEST>
void UnPack(MaskReg& dst, const MaskReg& src, npusim::Site site = {}) {
  npusim::step("unpack", site, {dst}, {src}, {npusim::half_named(part)});
}

template <class T = DefaultType, int16_t offset, class U>
void MaskGenWithRegTensor(MaskReg& dst, const U& src, npusim::Site site = {}) {
  constexpr int SIZE = sizeof(npusim::Lane<U>), PART_BYTES = npusim::BLOCK_BYTES / SIZE;
  static_assert(0 <= offset && offset < 8 * SIZE, "the offset lies past the register's end");
  npusim::step("to_mask", site, {dst}, {src}, {"", "", SIZE, 1, offset * PART_BYTES});
}

}  // namespace AscendC::Reg
