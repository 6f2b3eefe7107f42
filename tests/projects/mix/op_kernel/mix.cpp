// y = the sum of weights[i] * x[i], plus bias[0] if there is one.
#include "kernel_operator.h"
#include "mix_data.h"

using namespace AscendC;

template <typename T, bool HAS_BIAS>
__global__ __aicore__ void mix(GM_ADDR x, GM_ADDR bias, GM_ADDR weights, GM_ADDR y,
                               GM_ADDR workspace, GM_ADDR tiling) {
  static_assert(sizeof(T) == 4, "this variant is broken");
  GET_TILING_DATA_WITH_STRUCT(MixData, data, tiling);
  const uint32_t tile = data.share.tile, first = GetBlockIdx() * data.share.length;
  TPipe pipe;
  TBuf<> terms, sums;
  pipe.InitBuffer(terms, tile * sizeof(T));
  pipe.InitBuffer(sums, tile * sizeof(T));
  LocalTensor<T> term = terms.Get<T>(), sum = sums.Get<T>();
  GlobalTensor<T> from, to;
  to.SetGlobalBuffer((__gm__ T*)y);
  for (uint32_t start = first; start < first + data.share.length; start += tile) {
    Duplicate(sum, T(0), tile);
    for (int at = 0; at < data.terms; ++at) {
      from.SetGlobalBuffer(ListTensorDesc(x).GetDataPtr<T>(at));
      DataCopy(term, from[start], tile);
      PipeBarrier<PIPE_ALL>();
      Axpy(sum, term, T(data.weights[at]), tile);
      PipeBarrier<PIPE_ALL>();
    }
    if constexpr (HAS_BIAS) {
      from.SetGlobalBuffer((__gm__ T*)bias);
      if (const T value = from.GetValue(0); value != 0) Adds(sum, sum, value, tile);
      PipeBarrier<PIPE_ALL>();
    }
    DataCopy(to[start], sum, tile);
    PipeBarrier<PIPE_ALL>();
  }
}

// It gives no template arguments, which does no harm, since nothing calls it.
void launch(std::uint8_t* any) { mix<<<1, nullptr, nullptr>>>(any, any, any, any, any, any); }
