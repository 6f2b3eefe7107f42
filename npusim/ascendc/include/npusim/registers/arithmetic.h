// Arithmetic, logic, comparisons and casts on registers.
#pragma once

#include "npusim/api/control.h"
#include "npusim/api/generated.h"
#include "npusim/registers/types.h"

namespace AscendC {

using LogAlgo = LnAlgo;
using Log2Algo = LnAlgo;
using Log10Algo = LnAlgo;

namespace Reg {

using AscendC::DivAlgo;
using AscendC::ExpAlgo;
using AscendC::LnAlgo;
using AscendC::Log10Algo;
using AscendC::Log2Algo;
using AscendC::LogAlgo;
using AscendC::SqrtAlgo;

template <class Algo>
struct SpecificMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  Algo algo = Algo::INTRINSIC;
};

template <class Algo>
struct PreciseMode {
  MaskMergeMode mrgMode = MaskMergeMode::ZEROING;
  bool precisionMode = false;
  Algo algo = Algo::INTRINSIC;
};

using DivSpecificMode = PreciseMode<DivAlgo>;
using SqrtSpecificMode = PreciseMode<SqrtAlgo>;
using ExpSpecificMode = SpecificMode<ExpAlgo>;
using LnSpecificMode = SpecificMode<LnAlgo>;
using LogSpecificMode = LnSpecificMode;
using Log2SpecificMode = LnSpecificMode;
using Log10SpecificMode = LnSpecificMode;

struct CastTrait {
  RegLayout layoutMode = RegLayout::UNKNOWN;
  SatMode satMode = SatMode::UNKNOWN;
  MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN;
  RoundMode roundMode = RoundMode::UNKNOWN;
};
inline constexpr CastTrait castTrait;

}  // namespace Reg

// The manual lacks these, but the vendor's samples use them. Their names spell their fields.
inline constexpr Reg::CastTrait layoutZMrgZ{Reg::RegLayout::ZERO, Reg::SatMode::UNKNOWN,
                                            Reg::MaskMergeMode::ZEROING};
inline constexpr Reg::CastTrait LayoutZMrgZRndRSatNS{
    Reg::RegLayout::ZERO, Reg::SatMode::NO_SAT, Reg::MaskMergeMode::ZEROING, RoundMode::CAST_RINT};

}  // namespace AscendC

namespace npusim {

// `mode` is a MaskMergeMode, or points to one of the structs above.
template <auto mode>
constexpr AscendC::Reg::MaskMergeMode merging_of() {
  if constexpr (std::is_pointer_v<decltype(mode)>) {
    return mode->mrgMode;
  } else {
    return mode;
  }
}

template <class Algo>
constexpr int precision_in(const AscendC::Reg::SpecificMode<Algo>& mode) {
  return precision_of(mode.algo);
}

template <class Algo>
constexpr int precision_in(const AscendC::Reg::PreciseMode<Algo>& mode) {
  return precision_of(mode.algo) | (mode.precisionMode ? 2 : 0);
}

template <auto mode>
constexpr Options algorithm_of() {
  if constexpr (std::is_pointer_v<decltype(mode)>) {
    constexpr const char* NAMES[] = {"", "subnormals", "exact", "subnormals exact"};
    return {NAMES[precision_in(*mode)]};
  }
  return {};
}

constexpr const char* rounding_named(AscendC::RoundMode mode) {
  constexpr const char* NAMES[] = {"none",  "rint",  "floor", "ceil",
                                   "round", "trunc", "odd",   "hybrid"};
  return NAMES[mode == AscendC::RoundMode::UNKNOWN ? 0 : static_cast<int>(mode)];
}

constexpr Options comparison_named(AscendC::CMPMODE mode) {
  constexpr const char* NAMES[] = {"LT", "GT", "EQ", "LE", "GE", "NE"};
  return {NAMES[static_cast<int>(mode)]};
}

constexpr int element_of(AscendC::Reg::RegLayout layout) {
  return layout == AscendC::Reg::RegLayout::UNKNOWN ? 0 : static_cast<int>(layout);
}

// A cast's own choice counts only once the kernel has cleared a bit of the control register.
inline const char* saturation_named(AscendC::Reg::SatMode mode) {
  if ((per_core<Control>().bits & Control::FOR_ALL_CASTS) != 0) return "global";
  return mode == AscendC::Reg::SatMode::SAT ? "saturate" : "";
}

}  // namespace npusim

namespace AscendC::Reg {

#define NPUSIM_ON_REGISTER(Name, opcode)                                            \
  template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U,     \
            class = npusim::Lane<U>>                                                \
  void Name(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {    \
    npusim::masked_step<npusim::merging_of<mode>()>(opcode, site, dst, {src, mask}, \
                                                    npusim::algorithm_of<mode>());  \
  }

// With `dst` among the further arguments, the old destination is the first source.
#define NPUSIM_ON_REGISTERS(Name, opcode, ...)                                              \
  template <class T = DefaultType, auto mode = MaskMergeMode::ZEROING, class U,             \
            class = npusim::Lane<U>>                                                        \
  void Name(U& dst, const U& a, const U& b, const MaskReg& mask, npusim::Site site = {}) {  \
    npusim::masked_step<npusim::merging_of<mode>()>(opcode, site, dst, {__VA_ARGS__, mask}, \
                                                    npusim::algorithm_of<mode>());          \
  }

#define NPUSIM_ON_REGISTER_AND_SCALAR(Name, opcode, ...)                                       \
  template <class T = DefaultType, class Scalar = DefaultType,                                 \
            MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class Given>                 \
  void Name(U& dst, const U& src, Given scalar, const MaskReg& mask, npusim::Site site = {}) { \
    npusim::masked_step<mode>(opcode, site, dst, {__VA_ARGS__, mask}, {},                      \
                              npusim::scalar_for<U>(scalar));                                  \
  }

#define NPUSIM_SHIFTS_EACH(Name, opcode)                                                          \
  template <class T = DefaultType, class Count = DefaultType,                                     \
            MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class V>                        \
  void Name(U& dst, const U& src, const V& counts, const MaskReg& mask, npusim::Site site = {}) { \
    npusim::masked_step<mode>(opcode, site, dst, {src, counts, mask});                            \
  }

#define NPUSIM_WITH_CARRY(Name, opcode)                                                \
  template <class T = DefaultType, class U>                                            \
  void Name(MaskReg& carry, U& dst, const U& a, const U& b, const MaskReg& mask,       \
            npusim::Site site = {}) {                                                  \
    npusim::step(opcode, site, {dst, carry}, {a, b, mask});                            \
  }                                                                                    \
  template <class T = DefaultType, class U>                                            \
  void Name##C(MaskReg& carry, U& dst, const U& a, const U& b, const MaskReg& carried, \
               const MaskReg& mask, npusim::Site site = {}) {                          \
    npusim::step(opcode, site, {dst, carry}, {a, b, carried, mask});                   \
  }

NPUSIM_ON_REGISTER(Abs, "abs")
NPUSIM_ON_REGISTER(Exp, "exp")
NPUSIM_ON_REGISTER(Ln, "ln")
NPUSIM_ON_REGISTER(Log, "ln")
NPUSIM_ON_REGISTER(Log2, "log2")
NPUSIM_ON_REGISTER(Log10, "log10")
NPUSIM_ON_REGISTER(Neg, "neg")
NPUSIM_ON_REGISTER(Not, "not")
NPUSIM_ON_REGISTER(Relu, "relu")
NPUSIM_ON_REGISTER(Sqrt, "sqrt")
NPUSIM_ON_REGISTERS(AbsSub, "abs_sub", a, b)
NPUSIM_ON_REGISTERS(Add, "add", a, b)
NPUSIM_ON_REGISTERS(And, "and", a, b)
NPUSIM_ON_REGISTERS(Div, "div", a, b)
NPUSIM_ON_REGISTERS(Max, "max", a, b)
NPUSIM_ON_REGISTERS(Min, "min", a, b)
NPUSIM_ON_REGISTERS(Mul, "mul", a, b)
NPUSIM_ON_REGISTERS(MulAddDst, "mul_add_dst", dst, a, b)
NPUSIM_ON_REGISTERS(MulDstAdd, "fused_mul_add", dst, a, b)
NPUSIM_ON_REGISTERS(Or, "or", a, b)
NPUSIM_ON_REGISTERS(Prelu, "prelu", a, b)
NPUSIM_ON_REGISTERS(Sub, "sub", a, b)
NPUSIM_ON_REGISTERS(Xor, "xor", a, b)
NPUSIM_ON_REGISTER_AND_SCALAR(Adds, "adds", src)
NPUSIM_ON_REGISTER_AND_SCALAR(Axpy, "axpy", dst, src)
NPUSIM_ON_REGISTER_AND_SCALAR(LeakyRelu, "leaky_relu", src)
NPUSIM_ON_REGISTER_AND_SCALAR(Maxs, "maxs", src)
NPUSIM_ON_REGISTER_AND_SCALAR(Mins, "mins", src)
NPUSIM_ON_REGISTER_AND_SCALAR(Muls, "muls", src)
NPUSIM_ON_REGISTER_AND_SCALAR(ShiftLefts, "shift_left", src)
NPUSIM_ON_REGISTER_AND_SCALAR(ShiftRights, "shift_right", src)
NPUSIM_SHIFTS_EACH(ShiftLeft, "shift_left_each")
NPUSIM_SHIFTS_EACH(ShiftRight, "shift_right_each")
NPUSIM_WITH_CARRY(Add, "add_carry")
NPUSIM_WITH_CARRY(Sub, "sub_carry")

template <class T = DefaultType, class U>
void Mull(U& low, U& high, const U& a, const U& b, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("mull", site, {low, high}, {a, b, mask});
}

template <class T = DefaultType, class From = DefaultType, RegLayout layout = RegLayout::ZERO,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U, class V>
void ExpSub(U& dst, const V& a, const V& b, const MaskReg& mask, npusim::Site site = {}) {
  npusim::masked_step<mode>("exp_sub", site, dst, {a, b, mask},
                            {"", "", 0, 0, npusim::element_of(layout)});
}

template <class T = DefaultType, class From = DefaultType, class Scalar = DefaultType,
          RegLayout layout = RegLayout::ZERO, class U, class V, class Given>
void MulsCast(U& dst, const V& src, Given scalar, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("muls_cast", site, {dst}, {src, mask}, {"", "", 0, 0, npusim::element_of(layout)},
               npusim::scalar_for<V>(scalar));
}

template <class T = DefaultType, CMPMODE mode = CMPMODE::EQ, class U>
void Compare(MaskReg& dst, const U& a, const U& b, const MaskReg& mask, npusim::Site site = {}) {
  npusim::step("compare", site, {dst}, {a, b, mask}, npusim::comparison_named(mode));
}

template <class T = DefaultType, CMPMODE mode = CMPMODE::EQ, class U, class Given>
void Compares(MaskReg& dst, const U& src, Given scalar, const MaskReg& mask,
              npusim::Site site = {}) {
  npusim::step("compare", site, {dst}, {src, mask}, npusim::comparison_named(mode),
               npusim::scalar_for<U>(scalar));
}

template <class T = DefaultType, class From = DefaultType, const CastTrait& trait = castTrait,
          class U, class V>
void Cast(U& dst, const V& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::masked_step<trait.mrgMode>(
      "cast", site, dst, {src, mask},
      {npusim::rounding_named(trait.roundMode), npusim::saturation_named(trait.satMode), 0, 0,
       npusim::element_of(trait.layoutMode)});
}

template <class T = DefaultType, RoundMode rounding = RoundMode::CAST_NONE,
          MaskMergeMode mode = MaskMergeMode::ZEROING, class U>
void Truncate(U& dst, const U& src, const MaskReg& mask, npusim::Site site = {}) {
  npusim::masked_step<mode>("cast", site, dst, {src, mask}, {npusim::rounding_named(rounding)});
}

}  // namespace AscendC::Reg
