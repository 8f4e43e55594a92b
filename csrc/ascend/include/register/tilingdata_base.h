// The macros that declare the host's tiling data. Each field records itself, so that the emulator can lay the
// data out and generate the kernel's struct.
#pragma once

#include "emulator/context.h"

namespace optiling {

class TilingDef {
public:
    struct Field {
        const char* name;
        emulator::Type type;
        size_t length;  // of an array, or 0
        size_t bytes;
        size_t position;  // in this object
        size_t offset;    // in the saved data
    };

    size_t GetDataSize() const { return (size_ + 7) / 8 * 8; }
    void SaveToBuffer(void* data, size_t capacity, EMULATOR_SITE) const;

    static constexpr size_t kMaxFields = 512;
    Field fields_[kMaxFields];
    size_t fieldCount_ = 0;

protected:
    bool AddField(const char* name, emulator::Type type, size_t length, const void* address);

private:
    size_t size_ = 0;
};

}  // namespace optiling

namespace emulator {
bool RegisterTiling(const char* op, const char* name, const optiling::TilingDef* (*example)());
}

#define BEGIN_TILING_DATA_DEF(name) class name : public ::optiling::TilingDef {
#define END_TILING_DATA_DEF }

#define TILING_DATA_FIELD_DEF(type, name)                 \
public:                                                   \
    void set_##name(type value) { name##_value = value; } \
    type get_##name() { return name##_value; }            \
                                                          \
private:                                                  \
    type name##_value = 0;                                \
    bool name##_added = AddField(#name, ::emulator::TypeOf<type>::value, 0, &name##_value);

#define TILING_DATA_FIELD_DEF_ARR(type, length, name)                                                \
public:                                                                                              \
    void set_##name(type* values) { __builtin_memmove(name##_value, values, sizeof(name##_value)); } \
    type* get_##name() { return name##_value; }                                                      \
                                                                                                     \
private:                                                                                             \
    type name##_value[length] = {};                                                                  \
    bool name##_added = AddField(#name, ::emulator::TypeOf<type>::value, length, name##_value);

#define REGISTER_TILING_DATA_CLASS(op, name)                                          \
    [[maybe_unused]] static const bool registered##op##name =                         \
        ::emulator::RegisterTiling(#op, #name, []() -> const ::optiling::TilingDef* { \
            static name example;                                                      \
            return &example;                                                          \
        });
