/* What the libFuzzer targets share. docs/testing.md says how to run and add one. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define FUZZ_REQUIRE(condition) \
	((condition) ? (void)0  \
		     : (fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition), abort()))

struct fuzz_input {
	const uint8_t *data;
	size_t size;
};

/* Takes the next bytes, and zeros once there are no more. */
void fuzz_take(struct fuzz_input *input, void *to, size_t size);
uint8_t fuzz_byte(struct fuzz_input *input);

/* Writes the bytes to `name` in a folder that goes at exit. The path lasts until the next call. */
const char *fuzz_file(const char *name, const void *data, size_t size);
