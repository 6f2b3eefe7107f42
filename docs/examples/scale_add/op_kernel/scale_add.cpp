// z = alpha * x + y. The cores take the tiles in turn.
#include "kernel_operator.h"

using namespace AscendC;

#ifndef BUFFERS
#define BUFFERS 1
#endif

extern "C" __global__ __aicore__ void scale_add(GM_ADDR x, GM_ADDR y, GM_ADDR z, GM_ADDR workspace,
                                                GM_ADDR tiling) {
  using T = DTYPE_X;
  GET_TILING_DATA(data, tiling);
  const uint32_t total = data.totalLength, tile = data.tileLength;
  GlobalTensor<T> xGm, yGm, zGm;
  xGm.SetGlobalBuffer((__gm__ T*)x, total);
  yGm.SetGlobalBuffer((__gm__ T*)y, total);
  zGm.SetGlobalBuffer((__gm__ T*)z, total);

  TPipe pipe;
  TQue<TPosition::VECIN, BUFFERS> xQueue, yQueue;
  TQue<TPosition::VECOUT, BUFFERS> zQueue;
  pipe.InitBuffer(xQueue, BUFFERS, tile * sizeof(T));
  pipe.InitBuffer(yQueue, BUFFERS, tile * sizeof(T));
  pipe.InitBuffer(zQueue, BUFFERS, tile * sizeof(T));

  for (uint32_t start = GetBlockIdx() * tile; start < total; start += GetBlockNum() * tile) {
    const uint32_t count = min(tile, total - start);
    const DataCopyExtParams burst(1, count * sizeof(T), 0, 0, 0);
    LocalTensor<T> xTile = xQueue.AllocTensor<T>();
    LocalTensor<T> yTile = yQueue.AllocTensor<T>();
    DataCopyPad(xTile, xGm[start], burst, {});
    DataCopyPad(yTile, yGm[start], burst, {});
    xQueue.EnQue(xTile);
    yQueue.EnQue(yTile);

    xTile = xQueue.DeQue<T>();
    yTile = yQueue.DeQue<T>();
    LocalTensor<T> zTile = zQueue.AllocTensor<T>();
    Muls(zTile, xTile, static_cast<T>(data.alpha), count);
    xQueue.FreeTensor(xTile);
    Add(zTile, zTile, yTile, count);
    yQueue.FreeTensor(yTile);
    zQueue.EnQue(zTile);

    zTile = zQueue.DeQue<T>();
    DataCopyPad(zGm[start], zTile, burst);
    zQueue.FreeTensor(zTile);
  }
}
