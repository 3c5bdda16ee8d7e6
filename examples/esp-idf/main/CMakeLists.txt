idf_component_register(SRCS "main.c" "motion.c" INCLUDE_DIRS ".")
set_source_files_properties(motion.c PROPERTIES COMPILE_OPTIONS -O2)
