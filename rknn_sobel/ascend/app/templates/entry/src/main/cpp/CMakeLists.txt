cmake_minimum_required(VERSION 3.16)
project(entry CXX)

if(DEFINED PACKAGE_FIND_FILE)
    include(${PACKAGE_FIND_FILE})
endif()

find_library(HIAI_FOUNDATION hiai_foundation)
if(NOT HIAI_FOUNDATION)
    message(FATAL_ERROR "libhiai_foundation.so was not found. Build with the HarmonyOS SDK, not OpenHarmony's.")
endif()

add_library(entry SHARED cpu_op.cpp demo.cpp napi_init.cpp npu_model.cpp picture.cpp)
target_compile_features(entry PRIVATE cxx_std_17)
# A fused multiply-add would round differently from the spec.
target_compile_options(entry PRIVATE -ffp-contract=off)
# The CPU button's time should not depend on whether this is a debug build.
set_source_files_properties(cpu_op.cpp PROPERTIES COMPILE_OPTIONS -O2)
target_link_libraries(entry PRIVATE ace_napi.z hilog_ndk.z neural_network_core ${HIAI_FOUNDATION})
