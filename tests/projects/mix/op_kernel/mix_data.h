#pragma once

#include "ascendc/host_api/tiling/template_argument.h"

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

ASCENDC_TPL_ARGS_DECL(Mix, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, C_DT_FLOAT16, C_DT_INT8),
                      ASCENDC_TPL_BOOL_DECL(HAS_BIAS, 0, 1));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, C_DT_FLOAT, C_DT_FLOAT16),
                                     ASCENDC_TPL_BOOL_SEL(HAS_BIAS, 0, 1)));
