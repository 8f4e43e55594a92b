// OpDef and OP_ADD: how host code declares an op. Members that CANN's classes lack are for the core to read.
#pragma once

#include "emulator/context.h"

namespace emulator {

template <typename T>
T& Append(T (&items)[kMaxParams], size_t& count) {
    if (count == kMaxParams)
        Fail("host", "the emulator takes at most %zu entries in a list of an OpDef", kMaxParams);
    return items[count++];
}

// As in CANN, naming a parameter again returns the first one.
template <typename T>
T& Named(T (&items)[kMaxParams], size_t& count, const char* name) {
    for (size_t i = 0; i < count; ++i) {
        if (__builtin_strcmp(items[i].name, name) == 0) return items[i];
    }
    T& item = Append(items, count);
    item.name = name;
    return item;
}

}  // namespace emulator

namespace ops {

enum Option { IGNORE, OPTIONAL, REQUIRED };

// CANN's methods take a std::vector. Taking any container, or braces, keeps <vector> out of every build.
#define TAKES_LIST_OF(type) template <typename List = std::initializer_list<type>>

class OpParamDef {
public:
    OpParamDef& ParamType(Option option) {
        required = option == REQUIRED;
        return *this;
    }

    TAKES_LIST_OF(ge::DataType) OpParamDef& DataType(const List& list) {
        typeCount = 0;
        for (ge::DataType type : list) emulator::Append(types, typeCount) = type;
        return *this;
    }

    TAKES_LIST_OF(ge::Format) OpParamDef& Format(const List& list) {
        formatCount = list.size();
        return *this;
    }

    TAKES_LIST_OF(ge::Format) OpParamDef& UnknownShapeFormat(const List&) { return *this; }
    OpParamDef& AutoContiguous() { return *this; }
    OpParamDef& Comment(const char*) { return *this; }

    const char* name = "";
    bool required = true;
    ge::DataType types[emulator::kMaxParams] = {};
    size_t typeCount = 0;
    size_t formatCount = 0;
};

class OpAttrDef {
    using Kind = emulator::AttrKind;

public:
    OpAttrDef& AttrType(Option option) {
        required = option == REQUIRED;
        return *this;
    }

    OpAttrDef& Int(int64_t number = 0) { return Set(Kind::Int, &number, 1); }
    OpAttrDef& Float(float number = 0) { return Set(Kind::Float, &number, 1); }
    OpAttrDef& Bool(bool flag = false) { return Set(Kind::Bool, &flag, 1); }
    OpAttrDef& String(const char* text = "") { return Set(Kind::String, text, __builtin_strlen(text)); }
    TAKES_LIST_OF(int64_t) OpAttrDef& ListInt(const List& list = {}) {
        return SetList<int64_t>(Kind::ListInt, list);
    }
    TAKES_LIST_OF(float) OpAttrDef& ListFloat(const List& list = {}) {
        return SetList<float>(Kind::ListFloat, list);
    }
    TAKES_LIST_OF(bool) OpAttrDef& ListBool(const List& list = {}) {
        return SetList<bool>(Kind::ListBool, list);
    }

    OpAttrDef& Comment(const char*) { return *this; }

    const char* name = "";
    bool required = true;
    emulator::AttrValue value;

private:
    OpAttrDef& Set(Kind kind, const void* data, size_t count) {
        value.Assign(kind, data, count);
        return *this;
    }

    template <typename T, typename List>
    OpAttrDef& SetList(Kind kind, const List& list) {
        value.Assign(kind, nullptr, list.size());
        T* next = static_cast<T*>(value.items.data);
        for (T item : list) *next++ = item;
        return *this;
    }
};

#undef TAKES_LIST_OF

class OpAICoreConfig {
public:
    OpAICoreConfig() {}
    OpAICoreConfig(const char*) {}
    OpAICoreConfig& DynamicCompileStaticFlag(bool) { return *this; }
    OpAICoreConfig& DynamicFormatFlag(bool) { return *this; }
    OpAICoreConfig& DynamicRankSupportFlag(bool) { return *this; }
    OpAICoreConfig& DynamicShapeSupportFlag(bool) { return *this; }
    OpAICoreConfig& NeedCheckSupportFlag(bool) { return *this; }
    OpAICoreConfig& PrecisionReduceFlag(bool) { return *this; }

    OpAICoreConfig& ExtendCfgInfo(const char* key, const char* value) {
        if (__builtin_strcmp(key, "opFile.value") == 0) file = value;
        if (__builtin_strcmp(key, "opInterface.value") == 0) entry = value;
        return *this;
    }

    const char* name = "";  // of the chip
    const char* file = "";  // of the kernel, and its entry, where they are not the op's name in snake case
    const char* entry = "";
};

class OpAICoreDef {
public:
    OpAICoreDef& SetTiling(ge::graphStatus (*function)(gert::TilingContext*)) {
        tiling = function;
        return *this;
    }

    OpAICoreDef& AddConfig(const char* soc) {
        emulator::Named(configs, configCount, soc);
        return *this;
    }

    OpAICoreDef& AddConfig(const char* soc, OpAICoreConfig& config) {
        OpAICoreConfig& added = emulator::Named(configs, configCount, soc);
        added = config;
        added.name = soc;
        return *this;
    }

    ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
    OpAICoreConfig configs[emulator::kMaxParams];
    size_t configCount = 0;
};

// Apart from OpDef, so that its names cannot hide those that a project's constructor uses.
struct OpRecord {
    const char* type = "";
    OpParamDef inputs[emulator::kMaxParams];
    OpParamDef outputs[emulator::kMaxParams];
    OpAttrDef attrs[emulator::kMaxParams];
    size_t inputCount = 0;
    size_t outputCount = 0;
    size_t attrCount = 0;
    OpAICoreDef core;
    ge::graphStatus (*inferShape)(gert::InferShapeContext*) = nullptr;
    ge::graphStatus (*inferDataType)(gert::InferDataTypeContext*) = nullptr;
};

class OpDef {
public:
    explicit OpDef(const char* type) { record_.type = type; }
    OpParamDef& Input(const char* name) { return emulator::Named(record_.inputs, record_.inputCount, name); }
    OpParamDef& Output(const char* name) {
        return emulator::Named(record_.outputs, record_.outputCount, name);
    }
    OpAttrDef& Attr(const char* name) { return emulator::Named(record_.attrs, record_.attrCount, name); }
    OpAICoreDef& AICore() { return record_.core; }

    OpDef& SetInferShape(ge::graphStatus (*function)(gert::InferShapeContext*)) {
        record_.inferShape = function;
        return *this;
    }

    OpDef& SetInferDataType(ge::graphStatus (*function)(gert::InferDataTypeContext*)) {
        record_.inferDataType = function;
        return *this;
    }

    OpRecord record_;
};

}  // namespace ops

namespace emulator {
bool RegisterOp(ops::OpRecord (*define)());
}

#define OP_ADD(type, ...)                            \
    [[maybe_unused]] static const bool added##type = \
        ::emulator::RegisterOp([] { return type(#type).record_; })
