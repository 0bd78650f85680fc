/* CUDA C to PTX, by NVRTC. */
#pragma once

#include "gpujob.h"

/* `path` names the source in the compiler's messages, which go to stderr. The caller frees *ptx. */
int compile_to_ptx(const char *path, const char *source, char **ptx, gpujob_error *err);
