/* The requests of docs/protocol.md. */
#pragma once

#include "daemon/supervisor/router.h"

request_handler request_handle;
