// What kernel code, host code and the core all share.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace emulator {

// A line of the project. As a default argument, Here() is the line of the call.
struct Site {
    const char* file;
    int line;
    static constexpr Site Here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

// Each type's enumerator, C++ name and NumPy name.
#define EMULATOR_TYPES(X)         \
    X(Int8, int8_t, "int8")       \
    X(Uint8, uint8_t, "uint8")    \
    X(Int16, int16_t, "int16")    \
    X(Uint16, uint16_t, "uint16") \
    X(Int32, int32_t, "int32")    \
    X(Uint32, uint32_t, "uint32") \
    X(Int64, int64_t, "int64")    \
    X(Uint64, uint64_t, "uint64") \
    X(Half, _Float16, "float16")  \
    X(Float, float, "float32")    \
    X(Double, double, "float64")  \
    X(Bool, bool, "bool")

enum class Type : uint8_t {
#define X(name, type, text) name,
    EMULATOR_TYPES(X)
#undef X
};

// Declared only, so that a tensor of any other type does not compile.
template <typename T>
struct TypeOf;
#define X(name, type, text)                       \
    template <>                                   \
    struct TypeOf<type> {                         \
        static constexpr Type value = Type::name; \
    };
EMULATOR_TYPES(X)
#undef X

// Names the call that is being made, for Fail.
void Begin(const char* call, Site site);

// Reports that the current call breaks `rule`, and ends the process.
[[noreturn]] __attribute__((format(printf, 2, 3))) void Fail(const char* rule, const char* format, ...);

}  // namespace emulator
