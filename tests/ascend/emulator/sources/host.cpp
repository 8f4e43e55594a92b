// The host code of the tests' op. Its attributes choose a case of the kernel, the output's size and the
// blocks. A negative case makes the host code itself go wrong.
#include <stdio.h>

#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"
#include "tiling/platform/platform_ascendc.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(ProbeTiling)
TILING_DATA_FIELD_DEF(uint8_t, hasSecond);
TILING_DATA_FIELD_DEF(uint32_t, inputBytes);
TILING_DATA_FIELD_DEF(uint32_t, outputBytes);
TILING_DATA_FIELD_DEF(float, scale);
TILING_DATA_FIELD_DEF_ARR(int64_t, 3, facts);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(Probe, ProbeTiling)

static ge::graphStatus Tile(gert::TilingContext* context) {
    const gert::RuntimeAttrs* attrs = context->GetAttrs();
    const int64_t which = *attrs->GetInt(0);
    if (which == -1) {
        fprintf(stderr, "the moon is in the wrong phase\n");
        return ge::GRAPH_FAILED;
    }
    if (which == -2) attrs->GetFloat(0);
    if (which == -3) context->GetInputShape(7)->GetStorageShape().GetDimNum();
    const platform_ascendc::PlatformAscendC platform(context->GetPlatformInfo());
    uint64_t ubBytes = 0;
    platform.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    const auto* taps = attrs->GetListInt(4);
    int64_t facts[] = {int64_t(ubBytes), taps->GetData()[taps->GetSize() - 1], attrs->GetStr(5)[0]};

    ProbeTiling tiling;
    tiling.set_hasSecond(context->GetOptionalInputShape(1) != nullptr);
    tiling.set_inputBytes(context->GetInputTensor(0)->GetShapeSize());
    tiling.set_outputBytes(context->GetOutputShape(0)->GetStorageShape().GetShapeSize());
    tiling.set_scale(*attrs->GetFloat(3));
    tiling.set_facts(facts);
    gert::TilingData* raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    if (which != -4) raw->SetDataSize(tiling.GetDataSize());
    context->SetTilingKey(which);
    if (*attrs->GetInt(2) > 1) context->SetScheduleMode(1);
    context->SetBlockDim(*attrs->GetInt(2) < 0 ? platform.GetCoreNumAiv() : *attrs->GetInt(2));
    context->GetWorkspaceSizes(1)[0] = platform.GetLibApiWorkSpaceSize() + 1024;
    return ge::GRAPH_SUCCESS;
}

}  // namespace optiling

namespace ops {

class Probe : public OpDef {
public:
    explicit Probe(const char* name) : OpDef(name) {
        Input("x").DataType({ge::DT_UINT8, ge::DT_INT8}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Input("second")
            .ParamType(OPTIONAL)
            .DataType({ge::DT_UINT8, ge::DT_INT8})
            .Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Output("y").DataType({ge::DT_UINT8, ge::DT_INT8}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        Attr("case").AttrType(REQUIRED).Int();
        Attr("size").AttrType(OPTIONAL).Int(256);
        Attr("blocks").AttrType(OPTIONAL).Int(1);
        Attr("scale").AttrType(OPTIONAL).Float(0.5);
        Attr("taps").AttrType(OPTIONAL).ListInt({1, 2, 3});
        Attr("mode").AttrType(OPTIONAL).String("edge");
        SetInferShape([](gert::InferShapeContext* context) {
            *context->GetOutputShape(0) = {*context->GetAttrs()->GetInt(1)};
            return ge::GRAPH_SUCCESS;
        });
        SetInferDataType([](gert::InferDataTypeContext* context) {
            const bool wrong = *context->GetAttrs()->GetInt(0) == -5;
            return context->SetOutputDataType(0, wrong ? ge::DT_FLOAT : context->GetInputDataType(0));
        });
        AICore().SetTiling(optiling::Tile);
        AICore().AddConfig("kirinx90").AddConfig("kirin9030").AddConfig("ascend310b").AddConfig("ascend910b");
    }
};

OP_ADD(Probe);

}  // namespace ops
