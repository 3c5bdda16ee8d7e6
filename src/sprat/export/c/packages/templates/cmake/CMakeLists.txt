# In your project: add_subdirectory(THIS_FOLDER), and target_link_libraries(YOUR_PROGRAM PRIVATE @library@).
cmake_minimum_required(VERSION 3.13)
project(@name@ LANGUAGES C)

add_library(@library@ STATIC src/@name@.c)
target_include_directories(@library@ PUBLIC src)
target_compile_features(@library@ PRIVATE c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
  target_compile_options(@library@ PRIVATE $<IF:$<CONFIG:MinSizeRel>,-Os,-O2> -ffunction-sections -fdata-sections)
  target_link_libraries(@library@ PRIVATE m)
endif()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
  add_executable(@name@_example examples/@name@_example.c)
  target_compile_features(@name@_example PRIVATE c_std_11)
  target_link_libraries(@name@_example PRIVATE @library@)
endif()
