/* Memory that a case shares with the processes of its crew. */
#pragma once

#include <stddef.h>
#include <sys/mman.h>

#include "proto/error.h"

/* Zeroed; NULL with *err filled in on failure. The caller frees it with munmap(). */
static inline void *scoreboard_new(size_t size, gpujob_error *err)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (memory != MAP_FAILED)
		return memory;
	fail(err, last_error(), "no memory to share with child processes");
	return NULL;
}
