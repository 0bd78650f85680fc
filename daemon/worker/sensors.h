/* A thread that tells the supervisor of the device's temperature, link and Xid errors. Asking can block in
 * the driver, so nothing else waits for it. It ends at once if the back end has no sensors. */
#pragma once

void sensors_start(void);
void sensors_stop(void);
