add_library(jungfrau STATIC calibration.c darks.c flow.c jobs.c nexus.c plan.c process.c processor.c sharing.c
  spread.c writers.c)
target_link_libraries(jungfrau PUBLIC formats gpujob_static PRIVATE Threads::Threads)
set_source_files_properties(writers.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
