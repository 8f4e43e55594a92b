// What the runtime hands to a project's InferShape, InferDataType and TilingFunc.
#pragma once

#include <initializer_list>

#include "graph/types.h"

#define EMULATOR_SITE ::emulator::Site site = ::emulator::Site::Here()

namespace fe {
class PlatFormInfos;
}

namespace gert {

class Shape {
public:
    static constexpr size_t kMaxDimNum = 25;
    static constexpr int64_t kInvalidDimValue = INT64_MIN;

    Shape() {}
    Shape(std::initializer_list<int64_t> dims) {
        for (int64_t dim : dims) AppendDim(dim);
    }

    size_t GetDimNum() const { return rank_; }
    void SetDimNum(size_t rank) { rank_ = rank < kMaxDimNum ? rank : kMaxDimNum; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims_[axis] : kInvalidDimValue; }
    void SetDim(size_t axis, int64_t size) {
        if (axis >= kMaxDimNum) return;
        dims_[axis] = size;
        if (axis >= rank_) rank_ = axis + 1;
    }
    Shape& AppendDim(int64_t size) {
        SetDim(rank_, size);
        return *this;
    }
    const int64_t& operator[](size_t axis) const { return dims_[axis]; }
    int64_t& operator[](size_t axis) { return dims_[axis]; }
    bool IsScalar() const { return rank_ == 0; }
    void SetScalar() { rank_ = 0; }

    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (size_t axis = 0; axis < rank_; ++axis) {
            if (__builtin_mul_overflow(size, dims_[axis], &size)) return kInvalidDimValue;
        }
        return size;
    }

    bool operator==(const Shape& other) const {
        return rank_ == other.rank_ && __builtin_memcmp(dims_, other.dims_, rank_ * sizeof(int64_t)) == 0;
    }
    bool operator!=(const Shape& other) const { return !(*this == other); }

private:
    size_t rank_ = 0;
    int64_t dims_[kMaxDimNum] = {};
};

// Tensors are in the ND format, so their stored and original shapes are the same.
class StorageShape {
public:
    const Shape& GetStorageShape() const { return shape; }
    const Shape& GetOriginShape() const { return shape; }
    Shape shape;
};

class Tensor : public StorageShape {
public:
    int64_t GetShapeSize() const { return shape.GetShapeSize(); }
    const StorageShape& GetShape() const { return *this; }
    ge::DataType GetDataType() const { return type; }
    ge::DataType type = ge::DT_UNDEFINED;
};
using CompileTimeTensorDesc = Tensor;

class ContinuousVector {
public:
    size_t GetSize() const { return size; }
    const void* GetData() const { return data; }
    size_t size = 0;
    void* data = nullptr;
};

template <typename T>
class TypedContinuousVector : public ContinuousVector {
public:
    const T* GetData() const { return static_cast<const T*>(data); }
};

}  // namespace gert

namespace emulator {

constexpr size_t kMaxParams = 64;  // inputs, outputs or attributes of one op

enum class AttrKind : uint8_t { Int, Float, Bool, String, ListInt, ListFloat, ListBool, AnyList };

struct AttrValue {
    AttrKind kind = AttrKind::Int;
    gert::ContinuousVector items;
    void Assign(AttrKind newKind, const void* data, size_t count);
};

template <typename T>
struct AttrKindOf;
#define X(type, name)                                     \
    template <>                                           \
    struct AttrKindOf<type> {                             \
        static constexpr AttrKind value = AttrKind::name; \
    };
X(int64_t, Int)
X(int32_t, Int)  // the low half of the int64_t, as on the chip
X(uint32_t, Int)
X(float, Float)
X(bool, Bool)
X(char, String)
X(gert::TypedContinuousVector<int64_t>, ListInt)
X(gert::TypedContinuousVector<float>, ListFloat)
X(gert::TypedContinuousVector<bool>, ListBool)
X(gert::ContinuousVector, AnyList)
#undef X

// Null past the last attribute. Reading an attribute as another kind than its own is a fault.
const void* FindAttr(size_t index, AttrKind kind, Site site);
size_t AttrCount();

struct Tensors {
    gert::Tensor items[kMaxParams];
    size_t count = 0;

    // By place in the OpDef; null for an optional input that is absent.
    gert::Tensor* Declared(size_t index) { return index < count && present[index] ? &items[index] : nullptr; }

    // By place among those that are present.
    gert::Tensor* Given(size_t index) {
        for (size_t i = 0; i < count; ++i) {
            if (present[i] && index-- == 0) return &items[i];
        }
        return nullptr;
    }

    bool present[kMaxParams] = {};
};

extern Tensors inputs;
extern Tensors outputs;

}  // namespace emulator

namespace gert {

class RuntimeAttrs {
public:
    template <typename T>
    const T* GetAttrPointer(size_t index, EMULATOR_SITE) const {
        return static_cast<const T*>(emulator::FindAttr(index, emulator::AttrKindOf<T>::value, site));
    }
    const int64_t* GetInt(size_t index, EMULATOR_SITE) const { return GetAttrPointer<int64_t>(index, site); }
    const float* GetFloat(size_t index, EMULATOR_SITE) const { return GetAttrPointer<float>(index, site); }
    const bool* GetBool(size_t index, EMULATOR_SITE) const { return GetAttrPointer<bool>(index, site); }
    const char* GetStr(size_t index, EMULATOR_SITE) const { return GetAttrPointer<char>(index, site); }
    const TypedContinuousVector<int64_t>* GetListInt(size_t index, EMULATOR_SITE) const {
        return GetAttrPointer<TypedContinuousVector<int64_t>>(index, site);
    }
    const TypedContinuousVector<float>* GetListFloat(size_t index, EMULATOR_SITE) const {
        return GetAttrPointer<TypedContinuousVector<float>>(index, site);
    }
    size_t GetAttrNum() const { return emulator::AttrCount(); }
};

class ExtendedKernelContext {
public:
    const RuntimeAttrs* GetAttrs() const { return &attrs_; }
    const Tensor* GetInputDesc(size_t index) const { return emulator::inputs.Given(index); }
    const Tensor* GetOptionalInputDesc(size_t index) const { return emulator::inputs.Declared(index); }
    const Tensor* GetOutputDesc(size_t index) const { return emulator::outputs.Given(index); }
    const char* GetNodeName() const { return GetNodeType(); }
    const char* GetNodeType() const;

private:
    RuntimeAttrs attrs_;
};

class InferShapeContext : public ExtendedKernelContext {
public:
    const Shape* GetInputShape(size_t index) const { return ShapeOf(emulator::inputs.Given(index)); }
    const Shape* GetOptionalInputShape(size_t index) const {
        return ShapeOf(emulator::inputs.Declared(index));
    }
    const Shape* GetRequiredInputShape(size_t index) const { return GetOptionalInputShape(index); }
    Shape* GetOutputShape(size_t index) { return ShapeOf(emulator::outputs.Given(index)); }

private:
    static Shape* ShapeOf(Tensor* tensor) { return tensor ? &tensor->shape : nullptr; }
};

class InferDataTypeContext : public ExtendedKernelContext {
public:
    ge::DataType GetInputDataType(size_t index) const { return TypeOf(GetInputDesc(index)); }
    ge::DataType GetOptionalInputDataType(size_t index) const { return TypeOf(GetOptionalInputDesc(index)); }
    ge::DataType GetRequiredInputDataType(size_t index) const { return GetOptionalInputDataType(index); }
    ge::DataType GetOutputDataType(size_t index) const { return TypeOf(GetOutputDesc(index)); }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type) {
        Tensor* output = emulator::outputs.Given(index);
        if (output == nullptr) return ge::GRAPH_FAILED;
        output->type = type;
        return ge::GRAPH_SUCCESS;
    }

private:
    static ge::DataType TypeOf(const Tensor* tensor) { return tensor ? tensor->type : ge::DT_UNDEFINED; }
};

class TilingData {
public:
    void* GetData() { return bytes_; }
    size_t GetCapacity() const { return sizeof(bytes_); }
    size_t GetDataSize() const { return size_; }
    void SetDataSize(size_t size) { size_ = size; }

private:
    alignas(8) uint8_t bytes_[32 * 1024] = {};
    size_t size_ = 0;
};

class TilingContext : public ExtendedKernelContext {
public:
    const StorageShape* GetInputShape(size_t index) const { return GetInputDesc(index); }
    const StorageShape* GetOptionalInputShape(size_t index) const { return GetOptionalInputDesc(index); }
    const StorageShape* GetRequiredInputShape(size_t index) const { return GetOptionalInputDesc(index); }
    const StorageShape* GetOutputShape(size_t index) const { return GetOutputDesc(index); }
    const Tensor* GetInputTensor(size_t index) const { return GetInputDesc(index); }
    const Tensor* GetOptionalInputTensor(size_t index) const { return GetOptionalInputDesc(index); }
    fe::PlatFormInfos* GetPlatformInfo() const;

    ge::graphStatus SetBlockDim(uint32_t blocks) {
        blocks_ = blocks;
        return ge::GRAPH_SUCCESS;
    }
    uint32_t GetBlockDim() const { return blocks_; }

    ge::graphStatus SetScheduleMode(uint32_t mode) {
        scheduleMode_ = mode;
        return ge::GRAPH_SUCCESS;
    }
    uint32_t GetScheduleMode() const { return scheduleMode_; }

    ge::graphStatus SetTilingKey(uint64_t key) {
        key_ = key;
        return ge::GRAPH_SUCCESS;
    }
    uint64_t GetTilingKey() const { return key_; }

    TilingData* GetRawTilingData() { return &data_; }

    template <typename T>
    T* GetTilingData() {
        if (sizeof(T) > data_.GetCapacity()) return nullptr;
        data_.SetDataSize(sizeof(T));
        return static_cast<T*>(data_.GetData());
    }

    // An Ascend C kernel has one workspace.
    size_t* GetWorkspaceSizes(size_t count) { return count <= 1 ? &workspace_ : nullptr; }

private:
    uint32_t blocks_ = 0;
    uint32_t scheduleMode_ = 0;
    uint64_t key_ = 0;
    size_t workspace_ = 0;
    TilingData data_;
};

}  // namespace gert
