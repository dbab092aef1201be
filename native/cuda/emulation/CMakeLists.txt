# For tests: the JNI library, with the kernels compiled as C++ against this directory's headers.
add_library(emulation SHARED ${kernels} devices.cpp streams.cpp threads.cpp
  matrix_instructions.cpp reference_convolution.cpp)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
adastep_group_kernels(emulation)
set_source_files_properties(devices.cpp streams.cpp PROPERTIES UNITY_GROUP runtime)
set_source_files_properties(matrix_instructions.cpp reference_convolution.cpp threads.cpp
  PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
target_include_directories(emulation BEFORE PRIVATE . ..)
target_link_libraries(emulation PRIVATE adastep_common CudaLibrary_glue)
# A misaligned access is fatal on a GPU, so it is here too.
target_compile_options(emulation PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas -Wno-psabi
  -fsanitize=alignment -fsanitize-undefined-trap-on-error)
# Float16 conversions dominate without F16C. The library runs only on the host that builds it.
include(CheckSourceRuns)
check_source_runs(CXX "int main() { return !__builtin_cpu_supports(\"x86-64-v3\"); }"
  ADASTEP_HOST_HAS_AVX2)
if(ADASTEP_HOST_HAS_AVX2)
  target_compile_options(emulation PRIVATE -march=x86-64-v3)
endif()
set_target_properties(emulation PROPERTIES OUTPUT_NAME jniCudaLibrary
  LIBRARY_OUTPUT_DIRECTORY ${ADASTEP_MODULE}/target/emulation)
