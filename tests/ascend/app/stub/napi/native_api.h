// The part of Node-API that the app uses.
#pragma once

#include <stddef.h>
#include <stdint.h>

using napi_env = struct Environment*;
using napi_value = struct Value*;
using napi_callback_info = struct CallInfo*;
using napi_callback = napi_value (*)(napi_env, napi_callback_info);

enum napi_status { napi_ok, napi_invalid_arg, napi_generic_failure = 9 };
enum napi_property_attributes { napi_default };

struct napi_property_descriptor {
    const char* utf8name;
    napi_value name;
    napi_callback method, getter, setter;
    napi_value value;
    napi_property_attributes attributes;
    void* data;
};

struct napi_module {
    int nm_version;
    unsigned nm_flags;
    const char* nm_filename;
    napi_value (*nm_register_func)(napi_env, napi_value);
    const char* nm_modname;
    void* nm_priv;
    void* reserved[4];
};

extern "C" {
void napi_module_register(napi_module*);
[[nodiscard]] napi_status napi_define_properties(napi_env, napi_value, size_t,
                                                 const napi_property_descriptor*);
[[nodiscard]] napi_status napi_get_cb_info(napi_env, napi_callback_info, size_t*, napi_value*, napi_value*,
                                           void**);
[[nodiscard]] napi_status napi_get_arraybuffer_info(napi_env, napi_value, void**, size_t*);
[[nodiscard]] napi_status napi_get_value_uint32(napi_env, napi_value, uint32_t*);
[[nodiscard]] napi_status napi_create_object(napi_env, napi_value*);
[[nodiscard]] napi_status napi_create_double(napi_env, double, napi_value*);
[[nodiscard]] napi_status napi_create_arraybuffer(napi_env, size_t, void**, napi_value*);
[[nodiscard]] napi_status napi_set_named_property(napi_env, napi_value, const char*, napi_value);
[[nodiscard]] napi_status napi_throw_error(napi_env, const char*, const char*);
}
