#include "daemon/backend/cuda/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

/* nvml.h is not part of every toolkit, and its interface is frozen by the versions in the names. */
enum {
	NVML_SUCCESS = 0,
	NVML_ERROR_TIMEOUT = 10,
	NVML_TEMPERATURE_GPU = 0,
	NVML_EVENT_XID = 8,
};

/* A worker cannot stop until a wait ends, and nothing cuts one short. */
enum { WAIT_MS = 100, WAITS_PER_READING = 10 };

struct nvml_event {
	void *device;
	unsigned long long type, data;
	unsigned gpu_instance, compute_instance;
};

#define NVML_CALLS(X)                                               \
	X(Init_v2, void)                                            \
	X(DeviceGetHandleByPciBusId_v2, const char *, void **)      \
	X(DeviceGetTemperature, void *, int, unsigned *)            \
	X(DeviceGetCurrPcieLinkGeneration, void *, unsigned *)      \
	X(DeviceGetCurrPcieLinkWidth, void *, unsigned *)           \
	X(DeviceGetMaxPcieLinkGeneration, void *, unsigned *)       \
	X(DeviceGetMaxPcieLinkWidth, void *, unsigned *)            \
	X(EventSetCreate, void **)                                  \
	X(DeviceRegisterEvents, void *, unsigned long long, void *) \
	X(EventSetWait_v2, void *, struct nvml_event *, unsigned)

static struct {
#define X(name, ...) int (*(name))(__VA_ARGS__);
	NVML_CALLS(X)
#undef X
	void *device, *events;
	unsigned waits;
} nvml;

static bool nvml_open(const char *bus)
{
	void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
	bool found = library;
#define X(name, ...) found = found && (*(void **)&nvml.name = dlsym(library, "nvml" #name));
	NVML_CALLS(X)
#undef X
	if (!found || nvml.Init_v2() || nvml.DeviceGetHandleByPciBusId_v2(bus, &nvml.device))
		return false;
	if (nvml.EventSetCreate(&nvml.events) ||
	    nvml.DeviceRegisterEvents(nvml.device, NVML_EVENT_XID, nvml.events))
		nvml.events = NULL; /* not every card has them */
	return true;
}

bool nvml_sense(const char *bus, struct device_sensors *sensors)
{
	sensors->xid = 0;
	if (nvml.device) {
		struct nvml_event event;
		int waited = nvml.events ? nvml.EventSetWait_v2(nvml.events, &event, WAIT_MS) : -1;
		/* Told at once: the fault behind it may be about to end the worker, or to stall the calls
		 * below. */
		if (waited == NVML_SUCCESS) {
			sensors->xid = (uint32_t)event.data;
			return true;
		}
		if (waited != NVML_ERROR_TIMEOUT)
			usleep(WAIT_MS * 1000);
		if (++nvml.waits % WAITS_PER_READING)
			return true;
	} else if (!nvml_open(bus)) {
		return false;
	}
	*sensors = (struct device_sensors){ 0 }; /* for what the card cannot tell */
	nvml.DeviceGetTemperature(nvml.device, NVML_TEMPERATURE_GPU, &sensors->celsius);
	nvml.DeviceGetCurrPcieLinkGeneration(nvml.device, &sensors->pcie_generation);
	nvml.DeviceGetCurrPcieLinkWidth(nvml.device, &sensors->pcie_width);
	nvml.DeviceGetMaxPcieLinkGeneration(nvml.device, &sensors->pcie_max_generation);
	nvml.DeviceGetMaxPcieLinkWidth(nvml.device, &sensors->pcie_max_width);
	return true;
}
