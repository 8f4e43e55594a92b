# Stands in for CANN's CMake package. It compiles nothing: its installer prints what it was configured with.
add_library(intf_pub INTERFACE)
set(ASCEND_AUTOGEN_PATH "${CMAKE_BINARY_DIR}/autogen")

function(npu_op_package name)
    execute_process(COMMAND sh -c ". /etc/os-release && printf %s_%s \"$ID\" \"$(uname -m)\"" OUTPUT_VARIABLE system)
    set(installer "${CMAKE_BINARY_DIR}/custom_opp_${system}.run")
    file(WRITE "${installer}" "#!/bin/sh\necho installing ${name} ${ASCEND_COMPUTE_UNIT} $STUB_CANN_IS_SET_UP $1\n")
    add_custom_target(binary)
    add_custom_target(package COMMAND chmod +x "${installer}")
endfunction()

function(npu_op_library name kind)
    add_library(${name} SHARED EXCLUDE_FROM_ALL "${CMAKE_SOURCE_DIR}/CMakeLists.txt" ${ARGN})
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

foreach(unchecked npu_op_code_gen npu_op_kernel_sources npu_op_kernel_library npu_op_package_add)
    function(${unchecked})
    endfunction()
endforeach()
