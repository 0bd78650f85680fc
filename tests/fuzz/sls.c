/* Any bytes as a master file, as a stream's header and as a list of origins. */
#include "client/formats/sls.h"
#include "client/formats/origins.h"
#include "tests/fuzz/fuzz.h"

static void require_sound(const struct sls_detector *detector)
{
	FUZZ_REQUIRE(frame_shape_check(detector->whole, NULL) == 0);
	FUZZ_REQUIRE(sls_ports(detector) >= 1 && sls_ports(detector) <= SLS_MAX_PORTS);
	FUZZ_REQUIRE(detector->port.rows % sls_packet_rows(detector) == 0);
}

static void require_round_trip(const struct sls_header *header)
{
	char text[SLS_HEADER_ROOM];
	struct sls_header again;
	FUZZ_REQUIRE(sls_header_parse(text, sls_header_format(header, 0, text), &again, NULL) == 0);
	FUZZ_REQUIRE(again.number == header->number && again.bunch_id == header->bunch_id &&
		     same_shape(again.detector.port, header->detector.port));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct sls_master master;
	if (sls_master_parse(data, size, &master, NULL) == 0) {
		require_sound(&master.detector);
		FUZZ_REQUIRE(window_holds(window_of(master.detector.whole), master.window));
	}
	struct sls_header header;
	if (sls_header_parse(data, size, &header, NULL) == 0 && !header.end) {
		require_sound(&header.detector);
		FUZZ_REQUIRE(header.port < sls_ports(&header.detector));
		require_round_trip(&header);
	}
	struct origins origins;
	if (origins_parse(data, size, &origins, NULL) == 0)
		FUZZ_REQUIRE(origins.count >= 1 && origins.count <= ORIGINS_MAX);
	return 0;
}
