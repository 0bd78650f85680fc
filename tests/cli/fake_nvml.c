/* Stands in for NVML. The GPU at bus 0x18 is at 61 degrees and has half its lanes; it knows no other. It
 * reports Xid 79 once if the file $FAKE_NVML_XID appears. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, TIMEOUT = 10 };

struct event {
	void *device;
	unsigned long long type, data;
};

static int card;

int nvmlInit_v2(void)
{
	return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus, void **device)
{
	*device = &card;
	return strcmp(bus, "0000:18:00.0") == 0 ? 0 : NOT_FOUND;
}

int nvmlDeviceGetTemperature(void *device, int sensor, unsigned *celsius)
{
	*celsius = 61;
	return 0;
}

#define READING(name, figure)                                  \
	int nvmlDeviceGet##name(void *device, unsigned *value) \
	{                                                      \
		*value = figure;                               \
		return 0;                                      \
	}

READING(CurrPcieLinkGeneration, 4)
READING(CurrPcieLinkWidth, 8)
READING(MaxPcieLinkGeneration, 5)
READING(MaxPcieLinkWidth, 16)

int nvmlEventSetCreate(void **set)
{
	*set = &card;
	return 0;
}

int nvmlDeviceRegisterEvents(void *device, unsigned long long types, void *set)
{
	return types == 8 ? 0 : NOT_SUPPORTED;
}

int nvmlEventSetWait_v2(void *set, struct event *event, unsigned timeout_ms)
{
	const char *trigger = getenv("FAKE_NVML_XID");
	usleep(timeout_ms * 1000);
	*event = (struct event){ &card, 8, 79 };
	return trigger && unlink(trigger) == 0 ? 0 : TIMEOUT;
}
