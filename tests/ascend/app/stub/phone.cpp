// Plays ArkTS: loads the module that it is given, and calls its functions as stdin says.
//
// A command is "FAILING_CALL FUNCTION ARGUMENT...". An argument is a number, or a file that becomes an
// ArrayBuffer. The answer is a line of JSON, and a returned ArrayBuffer goes to the file of its name.
#include <dlfcn.h>

#include <cstdarg>
#include <deque>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

#include "hilog/log.h"
#include "napi/native_api.h"
#include "stub.h"

#define CHECK(condition)                              \
    if (Fails(__func__)) return napi_generic_failure; \
    if (!(condition)) return napi_invalid_arg

struct Value {
    enum { kObject, kNumber, kBuffer } kind;
    double number = 0;
    std::string bytes = "";
    std::map<std::string, napi_value> properties = {};
};

struct CallInfo {
    std::vector<napi_value> arguments;
};

struct Environment {
    napi_status Make(Value value, napi_value* result) {
        *result = &values.emplace_back(value);
        return napi_ok;
    }

    std::deque<Value> values;
    std::string error;
};

namespace {

napi_module* registered = nullptr;
std::map<std::string, napi_callback> functions;
std::string logged;

void Answer(const Environment& env, napi_value result) {
    std::cout << R"({"error": ")" << env.error << R"(", "logged": ")" << logged << R"(", "calls": ")";
    for (const std::string& call : calls) std::cout << call << " ";
    std::cout << R"(", "handles": )" << liveHandles;
    if (result != nullptr) {
        for (const auto& [name, value] : result->properties) {
            if (value->kind == Value::kBuffer) WriteFile(name, value->bytes);
            if (value->kind == Value::kNumber) std::cout << ", \"" << name << "\": " << value->number;
        }
    }
    std::cout << "}" << std::endl;
}

void Obey(std::istringstream command) {
    Environment env;
    CallInfo info;
    std::string function;
    command >> failingCall >> function;
    for (std::string word; command >> word;) {
        const bool isNumber = isdigit(word[0]);
        env.Make(isNumber ? Value{Value::kNumber, std::stod(word)} : Value{Value::kBuffer, 0, ReadFile(word)},
                 &info.arguments.emplace_back());
    }
    calls.clear();
    logged.clear();
    Answer(env, functions.at(function)(&env, &info));
}

}  // namespace

std::string ReadFile(const std::string& path) {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

void WriteFile(const std::string& path, const std::string& data) { std::ofstream(path) << data; }

// The app's formats all start with a string.
int OH_LOG_Print(LogType, LogLevel, unsigned, const char*, const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    logged += va_arg(arguments, const char*);
    va_end(arguments);
    return 0;
}

void napi_module_register(napi_module* module) { registered = module; }

napi_status napi_define_properties(napi_env, napi_value, size_t count, const napi_property_descriptor* all) {
    for (size_t i = 0; i < count; ++i) functions[all[i].utf8name] = all[i].method;
    return napi_ok;
}

napi_status napi_get_cb_info(napi_env, napi_callback_info info, size_t* count, napi_value* arguments,
                             napi_value*, void**) {
    CHECK(info != nullptr);
    for (size_t i = 0; i < *count && i < info->arguments.size(); ++i) arguments[i] = info->arguments[i];
    *count = info->arguments.size();
    return napi_ok;
}

napi_status napi_get_arraybuffer_info(napi_env, napi_value value, void** data, size_t* size) {
    CHECK(value->kind == Value::kBuffer);
    *data = value->bytes.data();
    *size = value->bytes.size();
    return napi_ok;
}

napi_status napi_get_value_uint32(napi_env, napi_value value, uint32_t* result) {
    CHECK(value->kind == Value::kNumber);
    *result = value->number;
    return napi_ok;
}

napi_status napi_create_object(napi_env env, napi_value* result) {
    CHECK(result != nullptr);
    return env->Make({Value::kObject}, result);
}

napi_status napi_create_double(napi_env env, double number, napi_value* result) {
    CHECK(result != nullptr);
    return env->Make({Value::kNumber, number}, result);
}

napi_status napi_create_arraybuffer(napi_env env, size_t size, void** data, napi_value* result) {
    CHECK(result != nullptr);
    env->Make({Value::kBuffer, 0, std::string(size, '\0')}, result);
    *data = (*result)->bytes.data();
    return napi_ok;
}

napi_status napi_set_named_property(napi_env, napi_value object, const char* name, napi_value value) {
    CHECK(object->kind == Value::kObject && value != nullptr);
    object->properties[name] = value;
    return napi_ok;
}

napi_status napi_throw_error(napi_env env, const char*, const char* message) {
    env->error = message;
    return napi_ok;
}

int main(int, char** arguments) {
    hasNpu = getenv("NO_NPU") == nullptr;
    if (dlopen(arguments[1], RTLD_NOW) == nullptr || registered == nullptr) return EXIT_FAILURE;
    Environment env;
    Value exports = {Value::kObject};
    if (registered->nm_register_func(&env, &exports) != &exports) return EXIT_FAILURE;
    for (std::string line; std::getline(std::cin, line);) Obey(std::istringstream(line));
    return EXIT_SUCCESS;
}
