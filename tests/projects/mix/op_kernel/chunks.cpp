// Block i copies the i-th chunk of x to y[i], by way of the workspace.
#include "kernel_operator.h"

using namespace AscendC;

struct ChunksData {
  uint32_t length;
};

extern "C" __global__ __aicore__ void chunks(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                             GM_ADDR tiling) {
  GET_TILING_DATA_WITH_STRUCT(ChunksData, data, tiling);
  if (!TILING_KEY_IS(7)) return;
  GlobalTensor<DTYPE_X> from, between, to;
  from.SetGlobalBuffer((__gm__ DTYPE_X*)x + GetBlockIdx() * data.length);
  between.SetGlobalBuffer((__gm__ DTYPE_X*)GetUserWorkspace(workspace) +
                          GetBlockIdx() * data.length);
  to.SetGlobalBuffer(ListTensorDesc(y).GetDataPtr<DTYPE_X>(GetBlockIdx()));
  const auto local = LocalMemAllocator<>().Alloc<DTYPE_X>(data.length);
  DataCopy(local, from, data.length);
  PipeBarrier<PIPE_ALL>();
  DataCopy(between, local, data.length);
  PipeBarrier<PIPE_ALL>();
  DataCopy(local, between, data.length);
  PipeBarrier<PIPE_ALL>();
  DataCopy(to, local, data.length);
}
