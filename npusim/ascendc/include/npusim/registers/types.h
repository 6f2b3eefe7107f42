// Registers, the choices that their calls take, and the ways to start a register function.
#pragma once

#include "npusim/api/reductions.h"
#include "npusim/steps.h"

namespace AscendC {

enum class SpecialPurposeReg : uint8_t { AR = 74 };

// The manual lacks this, but the vendor's operators use it.
constexpr uint32_t VECTOR_REG_WIDTH = 256;

struct int4x2_t {
  uint8_t bits;
};

template <auto function, class... Arguments>
void asc_vf_call(Arguments&&... arguments) {
  function(static_cast<Arguments&&>(arguments)...);
}

// The older name also takes a function that is not marked as a register function.
template <auto function, class... Arguments>
void VF_CALL(Arguments&&... arguments) {
  const npusim::RegisterScope scope({nullptr, 0});
  function(static_cast<Arguments&&>(arguments)...);
}

template <SpecialPurposeReg>
int64_t GetSpr(npusim::Site site = {}) {
  return npusim::inquire("GetSpr", site);
}

template <SpecialPurposeReg>
void ClearSpr(npusim::Site site = {}) {
  npusim::tell("ClearSpr", site);
}

namespace Reg {

using AscendC::ReduceType;

struct DefaultType {};

struct RegTrait {
  int REG_NUM = 1;
};
inline constexpr RegTrait RegTraitNumOne{1};
inline constexpr RegTrait RegTraitNumTwo{2};

enum class MaskMergeMode : uint8_t { UNKNOWN, MERGING, ZEROING };
enum class RegLayout : int8_t { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
enum class SatMode : int8_t { UNKNOWN = -1, NO_SAT, SAT };
enum class HighLowPart : uint8_t { LOWEST, HIGHEST };
enum class PostLiteral : uint8_t { POST_MODE_NORMAL, POST_MODE_UPDATE };

template <class T, const RegTrait& trait = RegTraitNumOne>
struct RegTensor {
  using ActualT = T;
  static constexpr int REG_NUM = trait.REG_NUM;  // NOLINT(readability-redundant-parentheses)
  static constexpr const char* TYPE = std::is_same_v<T, int4x2_t> ? "int4" : npusim::type_name<T>();
  npusim::Held reg[REG_NUM];  // Of a pair, the low words and the high words.
  operator npusim::Use() const { return {const_cast<npusim::Held*>(reg), TYPE, REG_NUM}; }
};

struct MaskReg : npusim::Held {
  static constexpr const char* TYPE = "mask";
  operator npusim::Use() const { return {const_cast<MaskReg*>(this), TYPE, 1}; }
};

}  // namespace Reg

namespace MicroAPI = Reg;

}  // namespace AscendC

using AscendC::asc_vf_call;
using AscendC::int4x2_t;

#define __VEC_SCOPE__ if (const ::npusim::RegisterScope npusim_scope; true)

namespace npusim {

constexpr int64_t REGISTER_BYTES = 256;

// Only a RegTensor has this, so a template that names it leaves masks to other overloads.
template <class Register>
using Lane = typename Register::ActualT;

template <class Register, class T>
Fields scalar_for(const T& value) {
  return {0, 0, true, to_bits(static_cast<Lane<Register>>(value))};
}

constexpr const char* half_named(AscendC::Reg::HighLowPart part) {
  return part == AscendC::Reg::HighLowPart::HIGHEST ? "high" : "";
}

template <AscendC::Reg::PostLiteral post, class T>
void post_update(T*& pointer, int64_t bytes) {
  static_assert(post == AscendC::Reg::PostLiteral::POST_MODE_UPDATE,
                "only loads and stores of blocks at a stride take POST_MODE_NORMAL");
  pointer = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + bytes);
}

// A step that zeroes the lanes outside its mask, or else is followed by one that restores them.
template <AscendC::Reg::MaskMergeMode mode, class Register>
void masked_step(const char* opcode, Site site, Register& dst, std::initializer_list<Use> sources,
                 const Options& options = {}, const Fields& fields = {}) {
  if constexpr (mode == AscendC::Reg::MaskMergeMode::MERGING) {
    Register fresh;
    step(opcode, site, {fresh}, sources, options, fields);
    step("select", site, {dst}, {fresh, dst, sources.end()[-1]});
  } else {
    step(opcode, site, {dst}, sources, options, fields);
  }
}

}  // namespace npusim
