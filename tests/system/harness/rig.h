/* What the tests of the device API share: two devices, the test plugin, gates and events. */
#pragma once

#include "tests/system/harness/harness.h"

#include <semaphore.h>

/* Starts a daemon with the test plugin, and under the simulator with two GPUs. */
#define rig_start(...) rig_start_with((struct daemon_options){ __VA_ARGS__ })
void rig_start_with(struct daemon_options options);

/* The same, and connects to it. */
gpujob *rig_client(void);

/* Device 1 where there is one, and otherwise 0 again. */
int other_device(const gpujob *client);
gpujob_properties properties_of(gpujob *client, int device);

/* `queue_on(client, 0, .blocking = true)` */
#define queue_on(client, device, ...) \
	queue_on_with(client, device, (gpujob_queue_options){ .transport = test_transport(), __VA_ARGS__ })
gpujob_queue *queue_on_with(gpujob *client, int device, gpujob_queue_options options);

/* `memory_on(client, 0, .kind = GPUJOB_DURABLE, .type = "u32", .rank = 1, .shape = { 7 })` */
#define memory_on(client, device, ...) memory_on_with(client, device, (gpujob_memory_options){ __VA_ARGS__ })
gpujob_memory *memory_on_with(gpujob *client, int device, gpujob_memory_options options);
gpujob_memory *words_on(gpujob *client, int device, enum gpujob_memory_kind kind, uint64_t count);

/* Submits a fill of a slice with one word. */
void fill_words(gpujob_queue *queue, uint64_t tag, gpujob_arg to, uint32_t word);

/* Finishes the queue, and returns a copy of the slice that lasts as long as the client. */
void *download(gpujob *client, gpujob_queue *queue, gpujob_arg slice);

/* A host task that holds up its queue until the test opens it. It lasts until the test ends. */
struct gate {
	sem_t opened;
	_Atomic bool reached, passed;
};
struct gate *gate_new(void);
gpujob_task gate_task;
struct gate *gate_in(gpujob_queue *queue); /* submits a new one, with tag 0 */
void gate_open(struct gate *gate);

gpujob_event *event_new(gpujob *client);
gpujob_event *recorded(gpujob *client, gpujob_queue *queue); /* a new event */
#define wait_for(queue, event) ok(gpujob_wait_for(queue, 0, event, &err))

/* How long a test watches for something that must not happen. */
enum { GLANCE_MS = 15 };

#define require_completes(event) \
	(ok(gpujob_event_wait(event, PATIENCE_MS, &err)), require(gpujob_event_is_complete(event)))
#define require_pending(event)                                                      \
	(refused(gpujob_event_wait(event, GLANCE_MS, &err), -ETIMEDOUT, "timeout"), \
	 require(!gpujob_event_is_complete(event)))
