/* What the stand-in libhns needs from the stand-in libibverbs. */
#pragma once
#include <infiniband/verbs.h>

/* The device's congestion algorithms as a set of bits, or -1 if it is not an hns device. */
int standin_hns_algorithms(struct ibv_device *device);
struct ibv_qp *standin_create_hns_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr, uint32_t congestion);
