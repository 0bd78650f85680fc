/* What systemd is told: readiness, a status line, and that the daemon is in working order. */
#pragma once

void service_start(void);
void service_ready(void);

/* As sd_notifyf(), which waits for a listener that has fallen behind. This does not. */
__attribute__((format(printf, 1, 2))) void service_notify(const char *format, ...);

/* Something happened that may change the status line. */
void service_changed(void);
