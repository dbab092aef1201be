file(GLOB kernels CONFIGURE_DEPENDS *.cu)

# Compiles the kernels of `target` as two translation units, since most of a kernel file's compile
# time goes to CUDA's headers. Names must therefore be unique across the files.
function(adastep_group_kernels target)
  set(fused_kernels ${kernels})
  list(FILTER fused_kernels INCLUDE REGEX "/(convolution_[a-z]+|[a-z]+_block)\\.cu$")
  set_source_files_properties(${kernels} PROPERTIES UNITY_GROUP unfused)
  set_source_files_properties(${fused_kernels} PROPERTIES UNITY_GROUP fused)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Code for 8.0 also runs on 8.6 to 8.9, and the driver compiles the PTX of 12.0 for later GPUs.
set(ADASTEP_CUDA_ARCHITECTURES "" CACHE STRING "Such as 90 or 80,120; empty for all supported GPUs")
string(REPLACE , ";" CMAKE_CUDA_ARCHITECTURES "${ADASTEP_CUDA_ARCHITECTURES}")
if(NOT CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
endif()
# wgmma needs the target 90a, which every GPU of compute capability 9.0 runs.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90(-real)?$" 90a-real)

# Forced, since an earlier build without nvcc has left "not found" in the cache.
if(NOT ADASTEP_NVCC AND NOT "$ENV{CUDACXX}" STREQUAL "")
  set(ADASTEP_NVCC $ENV{CUDACXX} CACHE FILEPATH "" FORCE)
endif()
find_program(ADASTEP_NVCC nvcc PATHS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES bin)
set(library "")
if(ADASTEP_NVCC)
  # An older toolkit on the PATH must not prevent the CPU back end from building.
  execute_process(COMMAND ${ADASTEP_NVCC} --version OUTPUT_VARIABLE nvcc_version_output)
  if(nvcc_version_output MATCHES "release 13\\.([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 5)
    set(library adastep_cuda)
  else()
    message(WARNING "Building without the CUDA kernels: ${ADASTEP_NVCC} is not nvcc 13.5 or a later 13.x")
    unset(ADASTEP_NVCC CACHE)
  endif()
endif()

if(library)
  set(CMAKE_CUDA_COMPILER ${ADASTEP_NVCC})
  set(CMAKE_CUDA_STANDARD 23)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  # Only the CUDA runtime comes from the toolkit; the C++ library is the host compiler's.
  find_library(ADASTEP_CUDART cudart_static HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
  find_package(Threads REQUIRED)

  adastep_library(cuda ${kernels})
  adastep_group_kernels(adastep_cuda)
  target_include_directories(adastep_cuda PRIVATE .)
  target_link_libraries(adastep_cuda PRIVATE adastep_common ${ADASTEP_CUDART} Threads::Threads rt)
  # Division and square roots within 2 ulp, and subnormals flushed. NaN and infinity are preserved.
  target_compile_options(adastep_cuda PRIVATE
    --prec-div=false --prec-sqrt=false --ftz=true -Xcompiler=-Wall,-Wextra
    "$<$<BOOL:${ADASTEP_WERROR}>:--Werror=all-warnings;-Xcompiler=-Werror>")
endif()

adastep_java_bindings(adastep.cuda.jni CudaLibrary "${library}")
if(ADASTEP_JAVACPP)
  add_subdirectory(emulation EXCLUDE_FROM_ALL)
endif()
