// The cube's product. Its calls are recorded as copies are, from a to c.
#pragma once

#include "npusim/api/copies.h"

namespace AscendC {

constexpr int32_t BLOCK_CUBE = 16;
constexpr int32_t DEFAULT_C0_SIZE = 32;

enum class HF32Mode : uint8_t { DISABLE, ENABLE };
enum class HF32TransMode : uint8_t { NEAREST_EVEN, NEAREST_ZERO };

struct MmadParams {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t unitFlag = 0;
  bool cmatrixSource = false;
  bool cmatrixInitVal = true;
  bool isBias = false;
  bool kDirectionAlign = false;
  bool disableGemv = false;
  // Only older chips read these.
  int64_t fmOffset = 0;
  bool enSsparse = false;
  bool enWinogradA = false;
  bool enWinogradB = false;

  constexpr MmadParams() = default;
  constexpr MmadParams(int64_t m, int64_t n, int64_t k, int64_t unit, bool fromBias, bool fromZero)
      : m(m), n(n), k(k), unitFlag(unit), cmatrixSource(fromBias), cmatrixInitVal(fromZero) {}
  constexpr MmadParams(int64_t m, int64_t n, int64_t k, bool accumulates, int64_t /*fmOffset*/,
                       bool /*enSsparse*/, bool /*enWinogradA*/, bool /*enWinogradB*/)
      : m(m), n(n), k(k), isBias(accumulates) {}
};

}  // namespace AscendC

namespace npusim {

// Registers stay on this side, and each record carries those that its call reads.
inline void set_register(Site site) { tell("set a register", site); }

struct Hf32 {
  bool enabled;
  bool ties_to_zero;
};

inline void multiply(const char* name, Site site, Operand c, Operand a, Operand b,
                     const AscendC::MmadParams& params, Operand bias = {NOWHERE, 0, 0}) {
  const Hf32& hf32 = per_core<Hf32>();
  const bool gemv = params.m == 1 && !(IS_3510 && params.disableGemv);
  copy_record(c, a)
      .add({b.place, b.address, b.type, bias.place, bias.address, bias.type})
      .add({params.m, params.k, params.n, params.cmatrixInitVal && !params.isBias,
            params.cmatrixSource, params.unitFlag, params.kDirectionAlign, gemv, hf32.enabled,
            hf32.ties_to_zero})
      .send(name, site);
}

}  // namespace npusim

namespace AscendC {

#define NPUSIM_MMAD(Name)                                                                         \
  template <class C, class A, class B>                                                            \
  void Name(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b,            \
            const MmadParams& params, npusim::Site site = {}) {                                   \
    npusim::multiply(#Name, site, c.operand(), a.operand(), b.operand(), params);                 \
  }                                                                                               \
  template <class C, class A, class B, class Bias>                                                \
  void Name(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<B>& b,            \
            const LocalTensor<Bias>& bias, const MmadParams& params, npusim::Site site = {}) {    \
    npusim::multiply(#Name, site, c.operand(), a.operand(), b.operand(), params, bias.operand()); \
  }
NPUSIM_MMAD(Mmad)
NPUSIM_MMAD(MmadMx)
#undef NPUSIM_MMAD

template <class C, class A>
void MmadWithSparse(const LocalTensor<C>& c, const LocalTensor<A>& a, const LocalTensor<A>& b,
                    const MmadParams& params, npusim::Site site = {}) {
  npusim::multiply("MmadWithSparse", site, c.operand(), a.operand(), b.operand(), params);
}

// Older sources pass a bool.
template <class Mode>
void SetHF32Mode(Mode mode, npusim::Site site = {}) {
  npusim::per_core<npusim::Hf32>().enabled = static_cast<bool>(mode);
  npusim::set_register(site);
}

template <class Mode>
void SetHF32TransMode(Mode mode, npusim::Site site = {}) {
  npusim::per_core<npusim::Hf32>().ties_to_zero = static_cast<bool>(mode);
  npusim::set_register(site);
}

// The order in which the cube goes through a result's fractals changes nothing here.
inline void SetMMRowMajor(npusim::Site site = {}) { npusim::set_register(site); }
inline void SetMMColumnMajor(npusim::Site site = {}) { npusim::set_register(site); }
inline void SetMMLayoutTransform(bool /*rowMajor*/, npusim::Site site = {}) {
  npusim::set_register(site);
}

}  // namespace AscendC
