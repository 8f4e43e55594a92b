// As much of CANN's plugin interface as a generated ONNX plugin uses, and a main that runs the plugin on the
// JSON in its argument and prints each attribute that it sets.
#pragma once

#include <cstdint>
#include <cstdio>
#include <vector>

namespace ge {

struct AscendString {
    explicit AscendString(const char* text) : text(text) {}
    const char* GetString() const { return text; }
    const char* text;
};

struct Operator {
    int GetAttr(const char*, AscendString& value) const {
        if (json != nullptr) value.text = json;
        return json == nullptr;
    }
    void SetAttr(const char* name, int64_t value) { std::printf("%s=%lld\n", name, (long long)value); }
    void SetAttr(const char* name, float value) { std::printf("%s=%.9g\n", name, value); }
    void SetAttr(const char* name, const char* value) { std::printf("%s=%s\n", name, value); }
    template <typename T>
    void SetAttr(const char* name, const std::vector<T>& values) {
        for (T value : values) SetAttr(name, value);
    }
    const char* json = nullptr;
};

}  // namespace ge

namespace domi {

using Status = int;
constexpr Status SUCCESS = 0;
enum Framework { ONNX };
inline Status (*parse)(const ge::Operator&, ge::Operator&);

struct Registration {
    Registration FrameworkType(Framework) { return *this; }
    Registration OriginOpType(const char* type) { return std::printf("%s\n", type), *this; }
    Registration ParseParamsByOperatorFn(decltype(parse) function) { return parse = function, *this; }
};

}  // namespace domi

#define REGISTER_CUSTOM_OP(name) static Registration registration = Registration()

int main(int, char** argv) {
    ge::Operator op;
    return domi::parse({argv[1]}, op);
}
