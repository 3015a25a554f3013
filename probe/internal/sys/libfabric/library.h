// The few calls that libfabric exports. All the others are inline, and go through the objects.
#ifndef FABRIC_EXPORTER_LIBFABRIC_LIBRARY_H
#define FABRIC_EXPORTER_LIBFABRIC_LIBRARY_H

#include <stdlib.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

// Returns NULL, or why it failed in memory from malloc.
char *lf_load(void);

int lf_getinfo(const char *node, const struct fi_info *hints, struct fi_info **found);
struct fi_info *lf_dupinfo(const struct fi_info *info);
void lf_freeinfo(struct fi_info *info);
int lf_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric);
const char *lf_strerror(int code);

// The real ibv_get_device_list, which this program's own hides from other libraries.
struct ibv_device **lf_verbs_devices(int *count);

// Signal handlers that change between these two are put back. Pairs may overlap, on any threads.
void lf_save_signals(void);
void lf_restore_signals(void);

#endif
