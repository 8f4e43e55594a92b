// The native module that the page imports as libentry.so. types/libentry/Index.d.ts declares its functions.
#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

#include "demo.h"
#include "hilog/log.h"
#include "napi/native_api.h"
#include "op.h"

namespace {

std::unique_ptr<NpuModel> model;

void Checked(napi_status status, const char* call) {
    if (status == napi_ok) return;
    throw std::runtime_error(std::string(call) + " failed with status " + std::to_string(status) + ".");
}

#define CALL(function, ...) Checked(function(__VA_ARGS__), #function)

// No C++ exception may reach ArkTS: it becomes an Error there.
template <typename Body>
napi_value Guarded(napi_env env, Body body) {
    try {
        return body();
    } catch (const std::exception& error) {
        if (napi_throw_error(env, nullptr, error.what()) != napi_ok) {
            OH_LOG_Print(LOG_APP, LOG_ERROR, 0, "entry", "%{public}s", error.what());
        }
        return nullptr;
    }
}

template <size_t count>
std::array<napi_value, count> Arguments(napi_env env, napi_callback_info info) {
    std::array<napi_value, count> values = {};
    size_t given = count;
    CALL(napi_get_cb_info, env, info, &given, values.data(), nullptr, nullptr);
    if (given != count) throw std::runtime_error("It takes " + std::to_string(count) + " argument(s).");
    return values;
}

Bytes ReadBuffer(napi_env env, napi_value buffer) {
    void* data = nullptr;
    size_t size = 0;
    CALL(napi_get_arraybuffer_info, env, buffer, &data, &size);
    return Bytes(static_cast<uint8_t*>(data), static_cast<uint8_t*>(data) + size);
}

Picture ReadPicture(napi_env env, napi_callback_info info) {
    const auto arguments = Arguments<3>(env, info);
    uint32_t width = 0;
    uint32_t height = 0;
    CALL(napi_get_value_uint32, env, arguments[1], &width);
    CALL(napi_get_value_uint32, env, arguments[2], &height);
    Picture picture = {width, height, ReadBuffer(env, arguments[0])};
    const uint64_t pixels = uint64_t{width} * height;
    if (pixels == 0 || picture.rgba.size() / 4 < pixels) {
        throw std::runtime_error("The picture is empty, or has fewer than 4 bytes for each pixel.");
    }
    return picture;
}

void SetNumber(napi_env env, napi_value object, const char* name, double number) {
    napi_value value = nullptr;
    CALL(napi_create_double, env, number, &value);
    CALL(napi_set_named_property, env, object, name, value);
}

napi_value ToObject(napi_env env, const Result& result) {
    const Bytes& rgba = result.picture.rgba;
    napi_value object = nullptr;
    napi_value buffer = nullptr;
    void* data = nullptr;
    CALL(napi_create_object, env, &object);
    CALL(napi_create_arraybuffer, env, rgba.size(), &data, &buffer);
    std::memcpy(data, rgba.data(), rgba.size());
    CALL(napi_set_named_property, env, object, "rgba", buffer);
    SetNumber(env, object, "width", result.picture.width);
    SetNumber(env, object, "height", result.picture.height);
    SetNumber(env, object, "milliseconds", result.milliseconds);
    SetNumber(env, object, "differences", result.differences);
    return object;
}

napi_value LoadModel(napi_env env, napi_callback_info info) {
    return Guarded(env, [&]() -> napi_value {
        model.reset();
        const Bytes omc = ReadBuffer(env, Arguments<1>(env, info)[0]);
        model = std::make_unique<NpuModel>(omc.data(), omc.size(), kInputs, kOutputs);
        return nullptr;
    });
}

napi_value UnloadModel(napi_env, napi_callback_info) {
    model.reset();
    return nullptr;
}

napi_value RunCpu(napi_env env, napi_callback_info info) {
    return Guarded(env, [&] { return ToObject(env, RunOnCpu(ReadPicture(env, info))); });
}

napi_value RunNpu(napi_env env, napi_callback_info info) {
    return Guarded(env, [&] {
        if (model == nullptr) throw std::runtime_error("No model is loaded. Call loadModel first.");
        return ToObject(env, RunOnNpu(*model, ReadPicture(env, info)));
    });
}

napi_value Init(napi_env env, napi_value exports) {
    const auto function = [](const char* name, napi_callback callback) -> napi_property_descriptor {
        return {name, nullptr, callback, nullptr, nullptr, nullptr, napi_default, nullptr};
    };
    const std::array functions = {function("loadModel", LoadModel), function("unloadModel", UnloadModel),
                                  function("runCpu", RunCpu), function("runNpu", RunNpu)};
    return Guarded(env, [&] {
        CALL(napi_define_properties, env, exports, functions.size(), functions.data());
        return exports;
    });
}

__attribute__((constructor)) void Register() {
    static napi_module module = {1, 0, nullptr, Init, "entry", nullptr, {}};
    napi_module_register(&module);
}

}  // namespace
