/* libzmq has two faults that any peer can reach and no option turns off: it aborts when accept() runs out
 * of descriptors, and it buffers a message of any number of parts. So this program defines accept4() and
 * recv() itself, and libzmq's calls come here first. */
#pragma once

void zmq_guard_start(int listener);
