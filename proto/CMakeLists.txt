add_library(proto OBJECT error.c fields.c job_decode.c job_encode.c link.c ring.c shape.c shm.c verdict_json.c)
target_link_libraries(proto PUBLIC PkgConfig::jansson)
