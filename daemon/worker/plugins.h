/* The worker's side of loading plugins. */
#pragma once

/* Before the device is opened. A failure is the end of the worker. */
void plugins_add(int fd);

/* While serving: one is loaded onto the device and then, if every worker could, added to the table. */
void plugins_stage(int fd);
void plugins_adopt(void);
