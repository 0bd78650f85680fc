/* Child processes, none of which outlives the test, and what /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Runs `body` in a fork of the test. It exits with 0 unless an assertion fails. */
pid_t child_start(void (*body)(int number), int number);

/* Starts a program, with its output appended to the file `log`. */
pid_t program_start(const char *const *argv, const char *log);

/* Waits for a child. Returns its exit status, or minus the signal that ended it. */
int child_wait(pid_t pid);

/* Waits until a child has stopped, or has ended, which fails the test. */
void child_wait_stopped(pid_t pid);

bool process_ended(pid_t pid);   /* also true of one that nobody has waited for yet */
bool process_stopped(pid_t pid); /* in all of its threads */

struct usage {
	uint64_t descriptors, network_sockets;
	uint64_t private_bytes;  /* resident */
	uint64_t shared_bytes;   /* of shared memory that is mapped, plus that which is open */
	uint64_t named_shared;   /* mappings of shared memory with a name, which would outlive the process */
	uint64_t wakeups, ticks; /* context switches and CPU time of all threads */
};

/* Adds a process's share to *usage. */
void process_usage(pid_t pid, struct usage *usage);

/* A whole file, or "" if there is none. The caller frees it. */
char *read_file(const char *format, ...) __attribute__((format(printf, 1, 2)));
