#include "client/gpuctl/await.h"

#include "client/gpuctl/interrupt.h"
#include "proto/error.h"

enum { INTERRUPT_POLL_MS = 100 };

int await_completion(gpujob_queue *queue, gpujob_completion *done, gpujob_error *err)
{
	int rc = 0;
	while (rc == 0) {
		rc = interrupt_check(err);
		if (rc == 0)
			rc = gpujob_reap(queue, done, 1, INTERRUPT_POLL_MS, err);
	}
	if (rc < 0)
		return rc;
	return done->error.code ? fail(err, done->error.code, "a job failed: %s", done->error.message) : 0;
}

int await_job(gpujob_queue *queue, gpujob_error *err)
{
	return await_completion(queue, &(gpujob_completion){ 0 }, err);
}
