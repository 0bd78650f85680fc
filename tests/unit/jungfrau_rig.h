/* Runs a JUNGFRAU kernel in every way that it can run, and compares every byte with a scalar model. */
#pragma once

#include "kernels/jungfrau/jungfrau.h"
#include "tests/unit/backend_rig.h"

#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define JungfrauTest(suite, name) Test(suite, name, .init = trials_begin, .fini = trials_end)

enum { NO_VALUE = 0x7fffffff };
enum type { F32, I16, I32, TYPES };

void trials_begin(void);
void trials_end(void);

/* Whether GPUJOB_TEST_BACKEND asks for CUDA, where the simulator makes large trials slow. */
bool on_cuda(void);

/* Zeros that last until the test ends. */
void *zeros(size_t count, size_t size);

/* In place of an array: random bytes of the right size. That also asks for an optional output. */
extern char any_bytes[];

/* The name of a kernel that has one for each type. */
const char *typed(const char *kernel, enum type type);

typedef void model_function(const struct kernel_call *call, enum type type);

/* Tries each instruction set, or CUDA on several grids, with misaligned arrays, on several threads, and with
 * the job cut in two. Without a model they must agree with the first. Returns the call with its arrays and
 * results as they are afterwards, and leaves those that were given alone. */
struct kernel_call trial(const char *name, struct kernel_call call, model_function *model, enum type type);
