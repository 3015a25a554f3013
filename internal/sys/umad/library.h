#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Opens libibumad, unless it is open. After a failure, why holds the loader's words.
bool fe_umad_load(char *why, size_t room);

// These two return an ID, or a negative errno.
int fe_umad_open(const char *device, int port);
// With segmented, the kernel joins the parts of a long answer.
int fe_umad_register(int port_id, int class, int version, bool segmented);

void fe_umad_close(int port_id);

struct fe_umad_answer {
	uint8_t *packet; // the caller frees it, also after an error
	uint8_t *mad;    // within packet
	int length;
};

// Sends the 256 bytes of mad, and waits for the answer. Returns 0 or an errno.
int fe_umad_exchange(int port_id, int agent, int lid, bool subnet_management, const uint8_t *mad, int timeout_ms,
		     struct fe_umad_answer *answer);
