/* The worker's side of loading plugins. */
#pragma once

/* Before the device is opened. A failure is the end of the worker. */
void plugins_add(int fd);

/* While serving: loads one onto the device, and then, if every worker could, adds it to the table. Both
 * answer. */
void plugins_stage(int fd);
void plugins_adopt(void);
