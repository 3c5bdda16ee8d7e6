# A Zephyr module. Add this folder to EXTRA_ZEPHYR_MODULES, and set CONFIG_MODEL_@NAME@=y.
if(CONFIG_MODEL_@NAME@)
  zephyr_library_named(model_@name@)
  zephyr_library_sources(src/@name@.c)
  zephyr_library_compile_options(-O2)
  zephyr_include_directories(src)
endif()
