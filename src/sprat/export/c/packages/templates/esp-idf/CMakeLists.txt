# An ESP-IDF component. Put this folder into your project's components/.
idf_component_register(SRCS "src/@name@.c" INCLUDE_DIRS "src")
target_compile_options(${COMPONENT_LIB} PRIVATE -O2)
