/* Any text as the PTX of a plugin, and as its manifest. */
#include <string.h>

#include "daemon/log.h"
#include "daemon/manifest.h"
#include "daemon/plugin.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	free(plugin_manifest_in(text));
	struct plugin *plugin = allocate(sizeof *plugin);
	plugin->fd = -1;
	struct error err = { 0 };
	if (plugin_read_manifest(plugin, text, &err) < 0 || manifests_check(&plugin->family, &err) < 0)
		FUZZ_REQUIRE(err.code < 0 && err.message[0]);
	plugin_close(plugin);
	free(text);
	return 0;
}
