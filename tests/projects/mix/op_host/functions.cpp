#include "../op_kernel/mix_data.h"
#include "../op_kernel/mix_key.h"
#include "log/log.h"
#include "register/op_impl_registry.h"

namespace {

struct Chip {
  uint64_t ub_bytes;
  uint32_t cores;
};

ge::graphStatus Parse(gert::TilingParseContext* context) {
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  Chip* chip = context->GetCompiledInfo<Chip>();
  platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, chip->ub_bytes);
  chip->cores = platform.GetCoreNumAiv();
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus TileMix(gert::TilingContext* context) {
  const std::string trouble = context->GetAttrs()->GetStr(0);
  OP_LOGW(context, "the trouble is %s", trouble.c_str());
  if (trouble == "crash") context->GetOptionalInputShape(1)->GetStorageShape().GetShapeSize();
  if (trouble == "throw") std::vector<int>().at(1);
  if (trouble == "exit") exit(0);
  const Chip* chip = context->GetCompileInfo<Chip>();
  const uint32_t total = context->GetDynamicInputShape(0, 0)->GetStorageShape().GetShapeSize();
  OP_CHECK_IF(total % 8 != 0, OP_LOGE(context, "%u is ragged", total), return ge::GRAPH_FAILED);
  uint32_t blocks = chip->cores;
  while (total % (8 * blocks) != 0) --blocks;

  MixData* data = context->GetTilingData<MixData>();
  data->share = {total / blocks, total / blocks};
  while (8 * data->share.tile > chip->ub_bytes) data->share.tile /= 2;
  data->terms = context->GetIrInputInstanceInfo(0)->GetInstanceNum();
  std::copy_n(context->GetRequiredInputTensor(2)->GetData<float>(), data->terms, data->weights);
  if (trouble != "idle") context->SetBlockDim(blocks);
  const bool has_bias = context->GetOptionalInputDesc(1) != nullptr;
  ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), has_bias);
  return ge::GRAPH_SUCCESS;
}

ge::graphStatus InferNothing(gert::InferShapeContext* context) {
  return context->GetOutputShape(0) == nullptr ? ge::GRAPH_FAILED : ge::GRAPH_SUCCESS;
}

ge::graphStatus InferChunks(gert::InferShapeContext* context) {
  OP_LOGD("a message in the place of the operator's name");
  const int64_t count = *context->GetAttrs()->GetInt(0);
  for (int64_t at = 0; at < count; ++at) {
    *context->GetOutputShape(at) = {context->GetInputShape(0)->GetShapeSize() / count};
  }
  return ge::GRAPH_SUCCESS;
}

// It shows no struct, so the kernel has to say what the bytes are.
ge::graphStatus TileChunks(gert::TilingContext* context) {
  const uint32_t length = context->GetOutputShape(0)->GetStorageShape().GetShapeSize();
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  context->SetBlockDim(context->GetComputeNodeOutputNum());
  context->SetTilingKey(7);
  *context->GetWorkspaceSizes(1) =
      platform.GetLibApiWorkSpaceSize() + context->GetInputTensor(0)->GetSize();
  return context->GetRawTilingData()->Append(length);
}

}  // namespace

IMPL_OP_OPTILING(Mix).Tiling(TileMix).TilingParse<Chip>(Parse);
IMPL_OP_INFERSHAPE(Mix).InferShape(InferNothing);
IMPL_OP_OPTILING(Chunks).Tiling(TileChunks);
IMPL_OP_INFERSHAPE(Chunks).InferShape(InferChunks);
