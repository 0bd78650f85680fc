#include "proto/ops/op.h"

extern const struct op copy_op, fill_op, kernel_op, wait_op;

const struct op *const job_ops[JOB_OP_COUNT] = {
	[JOB_NOP] = &(const struct op){ .name = "nop" },
	[JOB_COPY] = &copy_op,
	[JOB_FILL] = &fill_op,
	[JOB_KERNEL] = &kernel_op,
	[JOB_WAIT] = &wait_op,
	[JOB_GATE] = &(const struct op){ .name = "gate" },
	[JOB_MALFORMED] = &(const struct op){ .size = sizeof(struct error) },
};
