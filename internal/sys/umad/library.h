#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Opens libibumad, unless it is open. After a failure, why holds the loader's words.
bool fe_umad_load(char *why, size_t room);

// These two return an ID, or a negative errno.
int fe_umad_open(const char *device, int port);
int fe_umad_register(int port_id, int class);

void fe_umad_close(int port_id);

// Sends the 256 bytes of mad, and replaces them with the answer. Returns 0 or an errno.
int fe_umad_exchange(int port_id, int agent, int lid, bool subnet_management, uint8_t *mad, int timeout_ms);
