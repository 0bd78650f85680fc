#include <string.h>

#include "daemon/supervisor/config.h"
#include "daemon/supervisor/inspect.h"
#include "daemon/supervisor/supervisor.h"
#include "daemon/worker/worker.h"

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], WORKER_FLAG) == 0)
		return worker_main();
	if (argc == 2 && strcmp(argv[1], INSPECTOR_FLAG) == 0)
		return inspector_main();
	config_read(argc, argv);
	return supervisor_main();
}
