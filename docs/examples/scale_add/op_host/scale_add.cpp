// z = alpha * x + y: its tiling, its shape inference and its definition.
#include "register/op_def_registry.h"
#include "scale_add_tiling.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

constexpr uint32_t TILE_LENGTH = 256;

static ge::graphStatus Tile(gert::TilingContext* context) {
  const uint32_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
  const uint32_t tiles = (total + TILE_LENGTH - 1) / TILE_LENGTH;
  const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
  context->SetBlockDim(std::min(tiles, platform.GetCoreNumAiv()));

  ScaleAddTiling tiling;
  tiling.set_totalLength(total);
  tiling.set_tileLength(TILE_LENGTH);
  tiling.set_alpha(*context->GetAttrs()->GetFloat(0));
  gert::TilingData* data = context->GetRawTilingData();
  tiling.SaveToBuffer(data->GetData(), data->GetCapacity());
  data->SetDataSize(tiling.GetDataSize());
  return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
  *context->GetOutputShape(0) = *context->GetInputShape(0);
  return *context->GetInputShape(1) == *context->GetInputShape(0) ? ge::GRAPH_SUCCESS
                                                                  : ge::GRAPH_FAILED;
}

class ScaleAdd : public OpDef {
 public:
  explicit ScaleAdd(const char* name) : OpDef(name) {
    const std::vector<ge::DataType> dtypes = {ge::DT_FLOAT16, ge::DT_FLOAT};
    const std::vector<ge::Format> formats = {ge::FORMAT_ND, ge::FORMAT_ND};
    Input("x").ParamType(REQUIRED).DataType(dtypes).Format(formats);
    Input("y").ParamType(REQUIRED).DataType(dtypes).Format(formats);
    Output("z").ParamType(REQUIRED).DataType(dtypes).Format(formats);
    Attr("alpha").AttrType(OPTIONAL).Float(2.0);
    SetInferShape(InferShape);
    AICore().SetTiling(optiling::Tile).AddConfig("ascend910b").AddConfig("ascend950");
  }
};

OP_ADD(ScaleAdd);

}  // namespace ops
