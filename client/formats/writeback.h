/* Sends a growing file to the disk as it is written, so that the fsync() at its end has little left to do.
 *
 * A thread does it, since it waits whenever the disk is behind, and the writer may be taking a live stream.
 */
#pragma once

#include <stdint.h>

struct writeback;

/* Both return 0, or the negative errno of a failed write-back, which fsync() would not report again. */

/* The file has been written up to `end`. *writeback starts as NULL, and stays so while the file is small. */
int writeback_advance(struct writeback **writeback, int fd, uint64_t end);

/* Before the file is closed. Leaves *writeback NULL. */
int writeback_stop(struct writeback **writeback);
