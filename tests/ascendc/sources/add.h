// The steps of `add` in tests/support.py.
#pragma once

#include "kernel_operator.h"

#ifndef BUFFERS
#define BUFFERS 2
#endif

template <class T>
__aicore__ void add_tiles(GM_ADDR x, GM_ADDR y, GM_ADDR z, uint32_t total, uint32_t tile) {
  using namespace AscendC;
  GlobalTensor<T> left, right, sum;
  left.SetGlobalBuffer((__gm__ T*)x);
  right.SetGlobalBuffer((__gm__ T*)y);
  sum.SetGlobalBuffer((__gm__ T*)z);
  TPipe pipe;
  TQue<TPosition::VECIN, BUFFERS> xs, ys;
  TQue<TPosition::VECOUT, BUFFERS> zs;
  pipe.InitBuffer(xs, BUFFERS, tile * sizeof(T));
  pipe.InitBuffer(ys, BUFFERS, tile * sizeof(T));
  pipe.InitBuffer(zs, BUFFERS, tile * sizeof(T));
  const uint32_t share = total / GetBlockNum(), first = GetBlockIdx() * share;
  for (uint32_t at = first; at < first + share; at += tile) {
    LocalTensor<T> a = xs.template AllocTensor<T>();
    DataCopy(a, left[at], tile);
    xs.EnQue(a);
    a = xs.template DeQue<T>();
    LocalTensor<T> b = ys.template AllocTensor<T>();
    DataCopy(b, right[at], tile);
    ys.EnQue(b);
    b = ys.template DeQue<T>();
    LocalTensor<T> c = zs.template AllocTensor<T>();
    Add(c, a, b, tile);
    xs.FreeTensor(a);
    ys.FreeTensor(b);
    zs.EnQue(c);
    c = zs.template DeQue<T>();
    DataCopy(sum[at], c, tile);
    zs.FreeTensor(c);
  }
}
