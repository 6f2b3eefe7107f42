// The cube's basic calls, which npusim lacks. They are declared so that a source can hold them
// beside the vector kernel that is run; reaching one stops the kernel.
#pragma once

#include "npusim/api/tensors.h"

namespace AscendC {

constexpr int32_t BLOCK_CUBE = 16;
constexpr int32_t DEFAULT_C0_SIZE = 32;

struct LoadData2DParams {
  int64_t startIndex = 0;
  int64_t repeatTimes = 0;
  int64_t srcStride = 0;
  int64_t sid = 0;
  int64_t dstGap = 0;
  bool ifTranspose = false;
  int64_t addrMode = 0;
};

struct MmadParams {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t unitFlag = 0;
  bool cmatrixSource = false;
  bool cmatrixInitVal = true;
};

struct FixpipeParamsV220 {
  int64_t nSize = 0;
  int64_t mSize = 0;
  int64_t srcStride = 0;
  int64_t dstStride = 0;
  bool reluEn = false;
  int64_t ndNum = 1;
  int64_t srcNdStride = 0;
  int64_t dstNdStride = 0;
};

template <class Dst, class Src>
void LoadData(const Dst& /*dst*/, const Src& /*src*/, const LoadData2DParams& /*params*/,
              npusim::Site site = {}) {
  npusim::lack("LoadData", site);
}

template <class C, class A, class B>
void Mmad(const C& /*c*/, const A& /*a*/, const B& /*b*/, const MmadParams& /*params*/,
          npusim::Site site = {}) {
  npusim::lack("Mmad", site);
}

template <class Dst, class Src>
void Fixpipe(const Dst& /*dst*/, const Src& /*src*/, const FixpipeParamsV220& /*params*/,
             npusim::Site site = {}) {
  npusim::lack("Fixpipe", site);
}

}  // namespace AscendC
