#pragma once

#include "mix_key.h"

constexpr int MOST_TERMS = 4;

struct Share {
  uint32_t length;
  uint32_t tile;
};

struct MixData {
  Share share;
  int32_t terms;
  float weights[MOST_TERMS];
};
