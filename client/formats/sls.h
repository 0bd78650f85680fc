/* What slsReceiver says about a run: its master file, and the header of a frame in its stream. */
#pragma once

#include "client/formats/frames.h"

enum { SLS_MAX_PORTS = 256, SLS_MASTER_MAX_BYTES = 1 << 20, SLS_HEADER_ROOM = 768 };
enum { SLS_DAQ_HG0 = 1 }; /* a bit of a frame's DAQ info */

/* A detector as a grid of UDP ports. */
struct sls_detector {
	struct frame_shape whole, port;
	bool moench;
};

static inline uint64_t sls_ports(const struct sls_detector *detector)
{
	return grid_cells(detector->whole, detector->port);
}

static inline uint64_t sls_packet_rows(const struct sls_detector *detector)
{
	return detector->moench ? 8 : 4;
}

/* As in frame_tag. */
static inline unsigned sls_cell(const struct sls_detector *detector, uint32_t daq_info)
{
	return detector->moench ? 0 : 1 + (daq_info >> 8 & 0xF);
}

/* The rows of a packet, in the detector's coordinates. */
static inline struct window sls_packet(const struct sls_detector *detector, struct window port,
				       uint64_t packet)
{
	uint64_t rows = sls_packet_rows(detector);
	return (struct window){ port.top + packet * rows, port.left, rows, port.columns };
}

struct sls_master {
	struct sls_detector detector;
	struct window window;  /* the region of interest, or everything */
	uint64_t total_frames; /* that were asked for; 0 if it does not say */
	uint64_t module_rows;  /* that were read out; 0 if it does not say */
	double exposure;       /* seconds; 0 if it does not say */
};

/* Reads the JSON of versions 7 and 8 or the text of version 6. Refuses all but JUNGFRAU and MÖNCH. */
int sls_master_parse(const void *bytes, size_t size, struct sls_master *out, gpujob_error *err);

struct sls_header {
	bool end; /* of the acquisition; nothing else is set then */
	struct sls_detector detector;
	uint64_t port;
	uint64_t number, bunch_id;
	uint64_t packets; /* that were caught */
	uint32_t daq_info;
};

int sls_header_parse(const void *bytes, size_t size, struct sls_header *out, gpujob_error *err);

/* The header of the frame at `index` of a stream with one port. Returns its length. */
size_t sls_header_format(const struct sls_header *header, uint64_t index, char text[SLS_HEADER_ROOM]);
