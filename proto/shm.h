/* Shared memory that has no name, so that nothing is left behind however its users die. */
#pragma once

#include <stdint.h>

#define SHM_FOLDER "/dev/shm"
#define SHM_HUGE_PAGE (UINT64_C(2) << 20)

/* A zeroed segment whose size nobody can change, for the daemon's own structures. Returns its descriptor
 * or a negative errno. */
int shm_sealed(const char *label, uint64_t size);

/* Maps `size` bytes, above 0, aligned so that huge pages can back them. NULL and errno on failure. */
void *shm_map(int fd, uint64_t size, int protection);
