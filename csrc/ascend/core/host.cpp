// Plays the runtime for a project's host code: registration, attributes, inference and tiling.
#include "internal.h"
#include "register/op_def_registry.h"
#include "register/tilingdata_base.h"

namespace emulator {

Tensors inputs;
Tensors outputs;

namespace {

const char* const kKindNames[] = {"Int",     "Float",     "Bool",     "String",
                                  "ListInt", "ListFloat", "ListBool", "a list"};
const size_t kItemSizes[] = {8, 4, 1, 1, 8, 4, 1};
constexpr Site kHost = {"op_host", 0};

struct TilingClass {
    const char* op;
    const char* name;
    const optiling::TilingDef* (*example)();
};

// These are filled by the project's static constructors, so they must need none themselves.
ops::OpRecord (*defineOp)() = nullptr;
int opCount = 0;
TilingClass tilingClasses[kMaxParams];
size_t tilingClassCount = 0;

ops::OpRecord* op = nullptr;

const char* NameOf(ge::DataType type) {
    return type < ge::DT_UNDEFINED ? NameOf(static_cast<Type>(type)) : "no dtype";
}

void ReplyParam(const char* kind, const ops::OpParamDef& param) {
    const size_t variants = op->outputs[0].typeCount;
    if (variants == 0 || param.typeCount != variants || param.formatCount != variants) {
        Fail("host", "the DataType and Format lists of every input and output must be equally long; see %s",
             param.name);
    }
    Reply("%s\t%s\t%d", kind, param.name, param.required);
    for (size_t i = 0; i < variants; ++i) Reply("\t%s", NameOf(param.types[i]));
    Reply("\n");
}

// Each source file that includes the tiling header registers its class again.
bool IsRegistered(const char* name) {
    for (size_t i = 0; i < tilingClassCount; ++i) {
        if (strcmp(tilingClasses[i].name, name) == 0) return true;
    }
    return false;
}

template <typename Context>
void RunHost(const char* name, ge::graphStatus (*function)(Context*), Context& context) {
    Begin(name, kHost);
    if (function == nullptr) Fail("host", "the OpDef does not set it");
    const ge::graphStatus status = function(&context);
    Begin(name, kHost);
    if (status != ge::GRAPH_SUCCESS) Fail("refused", "it refuses these inputs and attributes");
}

}  // namespace

bool RegisterOp(ops::OpRecord (*define)()) {
    defineOp = define;
    return ++opCount;
}

bool RegisterTiling(const char* opType, const char* name, const optiling::TilingDef* (*example)()) {
    if (!IsRegistered(name)) Append(tilingClasses, tilingClassCount) = {opType, name, example};
    return true;
}

void DefineOp() {
    Begin("the OpDef", kHost);
    if (opCount != 1) Fail("host", "the emulator needs a project with one OP_ADD, and this has %d", opCount);
    static ops::OpRecord record = defineOp();
    op = &record;
    if (op->outputCount == 0) Fail("host", "it has no output");
}

void ReplyDescription() {
    Reply("op\t%s\n", op->type);
    for (size_t i = 0; i < op->inputCount; ++i) ReplyParam("input", op->inputs[i]);
    for (size_t i = 0; i < op->outputCount; ++i) ReplyParam("output", op->outputs[i]);
    for (size_t i = 0; i < op->attrCount; ++i) {
        const ops::OpAttrDef& attr = op->attrs[i];
        Reply("attr\t%s\t%d\t%s\n", attr.name, attr.required, kKindNames[static_cast<int>(attr.value.kind)]);
    }
    for (size_t i = 0; i < op->core.configCount; ++i) {
        const ops::OpAICoreConfig& config = op->core.configs[i];
        Reply("config\t%s\t%s\t%s\n", config.name, config.file, config.entry);
    }
    for (size_t i = 0; i < tilingClassCount; ++i) {
        const TilingClass& tiling = tilingClasses[i];
        Reply("tiling\t%s\t%s\n", tiling.name, tiling.op);
        const optiling::TilingDef& example = *tiling.example();
        for (size_t f = 0; f < example.fieldCount_; ++f) {
            const optiling::TilingDef::Field& field = example.fields_[f];
            Reply("field\t%s\t%s\t%s\t%zu\n", tiling.name, field.name, NameOf(field.type), field.length);
        }
    }
}

const char* ParamName(Role role, size_t index) {
    return (role == Role::Input ? op->inputs : op->outputs)[index].name;
}

// The zero after the last item ends a string.
void AttrValue::Assign(AttrKind newKind, const void* data, size_t count) {
    const size_t bytes = count * kItemSizes[static_cast<int>(newKind)];
    kind = newKind;
    items.size = count;
    items.data = Allocate(bytes + 1);
    if (data != nullptr) memcpy(items.data, data, bytes);
}

void ReadAttrs() {
    for (size_t i = 0; i < op->attrCount; ++i) {
        const int64_t count = ReadNumber();
        if (count < 0) continue;  // the OpDef's default stays
        AttrValue& value = op->attrs[i].value;
        value.Assign(value.kind, nullptr, count);
        ReadBytes(value.items.data, count * kItemSizes[static_cast<int>(value.kind)]);
    }
}

size_t AttrCount() { return op->attrCount; }

const void* FindAttr(size_t index, AttrKind kind, Site site) {
    Begin("GetAttrs", site);
    if (index >= op->attrCount) return nullptr;
    const AttrValue& value = op->attrs[index].value;
    const bool isList = value.kind >= AttrKind::ListInt;
    if (kind != value.kind && !(kind == AttrKind::AnyList && isList)) {
        Fail("host", "attribute %zu, %s, is declared as %s and read as %s", index, op->attrs[index].name,
             kKindNames[static_cast<int>(value.kind)], kKindNames[static_cast<int>(kind)]);
    }
    return isList ? &value.items : value.items.data;
}

void InferOutputs(int64_t variant) {
    outputs.count = op->outputCount;
    for (size_t i = 0; i < outputs.count; ++i) outputs.present[i] = true;
    gert::InferShapeContext shapes;
    RunHost("InferShape", op->inferShape, shapes);
    for (size_t i = 0; i < outputs.count; ++i) {
        const gert::Shape& shape = outputs.items[i].shape;
        for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) {
            if (shape[axis] < 0)
                Fail("host", "it gives axis %zu of %s the size %lld", axis, op->outputs[i].name,
                     N(shape[axis]));
        }
    }
    gert::InferDataTypeContext types;
    if (op->inferDataType != nullptr) RunHost("InferDataType", op->inferDataType, types);
    for (size_t i = 0; i < outputs.count; ++i) {
        const ge::DataType declared = op->outputs[i].types[variant];
        if (op->inferDataType != nullptr && outputs.items[i].type != declared) {
            Fail("host", "it gives %s %s, and the OpDef declares %s", op->outputs[i].name,
                 NameOf(outputs.items[i].type), NameOf(declared));
        }
        outputs.items[i].type = declared;
    }
}

Launch Tile() {
    static gert::TilingContext context;
    RunHost("TilingFunc", op->core.tiling, context);
    const uint32_t blocks = context.GetBlockDim();
    if (blocks < 1 || blocks > chip.cores) {
        Fail("blocks", "it asks for %u blocks, and this %s has %u cores. Call SetBlockDim with 1..%u", blocks,
             chip.soc, chip.cores, chip.cores);
    }
    gert::TilingData& data = *context.GetRawTilingData();
    if (data.GetDataSize() > data.GetCapacity())
        Fail("tiling", "SetDataSize is given more than the capacity");
    // The system's part of the workspace comes first, and the kernel is handed the rest.
    const size_t workspace = *context.GetWorkspaceSizes(1);
    return {blocks, context.GetTilingKey(), static_cast<uint8_t*>(data.GetData()), data.GetDataSize(),
            workspace - Smaller<size_t>(workspace, chip.systemWorkspaceBytes), context.GetScheduleMode() == 1};
}

}  // namespace emulator

int ge::GetSizeByDataType(DataType type) {
    return type < DT_UNDEFINED ? emulator::SizeOf(static_cast<emulator::Type>(type)) : -1;
}

const char* gert::ExtendedKernelContext::GetNodeType() const { return emulator::op->type; }
fe::PlatFormInfos* gert::TilingContext::GetPlatformInfo() const { return &emulator::chip; }

bool optiling::TilingDef::AddField(const char* name, emulator::Type type, size_t length,
                                   const void* address) {
    if (fieldCount_ == kMaxFields)
        emulator::Fail("tiling", "the emulator takes at most %zu fields", kMaxFields);
    const size_t item = emulator::SizeOf(type);
    const size_t offset = (size_ + item - 1) / item * item;
    const size_t bytes = item * emulator::Larger<size_t>(length, 1);
    const size_t position = static_cast<const char*>(address) - reinterpret_cast<const char*>(this);
    fields_[fieldCount_++] = {name, type, length, bytes, position, offset};
    size_ = offset + bytes;
    return true;
}

void optiling::TilingDef::SaveToBuffer(void* data, size_t capacity, emulator::Site site) const {
    emulator::Begin("SaveToBuffer", site);
    if (GetDataSize() > capacity)
        emulator::Fail("tiling", "%zu bytes do not fit in %zu", GetDataSize(), capacity);
    for (size_t i = 0; i < fieldCount_; ++i) {
        memcpy(static_cast<char*>(data) + fields_[i].offset,
               reinterpret_cast<const char*>(this) + fields_[i].position, fields_[i].bytes);
    }
}
