/* Listing, opening and querying devices. */
#include "standin.h"
#include <endian.h>
#include <stdio.h>
#include <sys/eventfd.h>

#undef ibv_query_port

/* Never freed: a context keeps using its ibv_device after the list has gone. */
static struct ibv_device known[MAX_DEVICES];

struct device *device_of(struct ibv_device *device) { return &fabric->m.device[device - known]; }

struct ibv_device **ibv_get_device_list(int *count)
{
	int error = attach(), n = 0;
	if (error || (error = gate(__func__, NULL)))
		return errno = error, NULL;
	u32 devices = LOAD(fabric->m.devices);
	struct ibv_device **list = calloc(devices + 1, sizeof(*list));
	if (!list)
		return NULL;
	pthread_mutex_lock(&process_lock);
	for (u32 i = 0; i < devices; i++) {
		struct device *device = &fabric->m.device[i];
		if (device->host != self->host || device->unlisted || !(LOAD(device->life) & 1))
			continue;
		struct ibv_device *ibv = list[n++] = &known[i];
		if (ibv->name[0])
			continue;
		ibv->node_type = device->iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
		ibv->transport_type = device->iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
		memcpy(ibv->name, device->name, sizeof(ibv->name));
		memcpy(ibv->ibdev_path, device->path, sizeof(ibv->ibdev_path));
		snprintf(ibv->dev_name, sizeof(ibv->dev_name), "uverbs%u", i);
	}
	pthread_mutex_unlock(&process_lock);
	if (count)
		*count = n;
	return list;
}

void ibv_free_device_list(struct ibv_device **list) { free(list); }
const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
__be64 ibv_get_device_guid(struct ibv_device *device) { return htobe64(device_of(device)->guid); }
const char *ibv_get_sysfs_path(void) { return getenv("STANDIN_SYSFS"); }
int ibv_fork_init(void) { return 0; }

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	if (gate(__func__, context))
		return errno;
	const struct device *d = context_of(context)->device;
	*attr = (struct ibv_device_attr){
		.fw_ver = "stand-in", .node_guid = htobe64(d->guid), .sys_image_guid = htobe64(d->guid),
		.max_mr_size = 1ULL << 40, .page_size_cap = ~0xfffULL, .vendor_id = d->vendor, .vendor_part_id = d->part,
		.max_qp = SLOTS, .max_qp_wr = d->max_wr, .max_sge = d->max_sge, .max_sge_rd = d->max_sge,
		.max_cq = SLOTS, .max_cqe = MAX_CQE, .max_mr = SLOTS, .max_pd = 1 << 20, .max_ah = 1 << 20,
		.max_qp_rd_atom = d->max_rd_atomic, .max_qp_init_rd_atom = d->max_rd_atomic,
		.max_res_rd_atom = d->max_rd_atomic * SLOTS, .atomic_cap = d->atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
		.max_mcast_grp = d->multicast ? SLOTS : 0, .max_mcast_qp_attach = d->multicast ? SLOTS : 0,
		.max_total_mcast_qp_attach = d->multicast ? SLOTS : 0,
		.max_srq = SLOTS, .max_srq_wr = d->max_wr, .max_srq_sge = MAX_SGE,
		.max_pkeys = d->port[0].pkey_len, .phys_port_cnt = d->ports,
	};
	return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
			   struct ibv_device_attr_ex *attr, size_t size)
{
	(void)input;
	const struct device *device = context_of(context)->device;
	struct ibv_device_attr_ex full = {
		.completion_timestamp_mask = device->clock_khz ? device->clock_mask : 0,
		.hca_core_clock = device->clock_khz, .phys_port_cnt_ex = device->ports,
	};
	int error = ibv_query_device(context, &full.orig_attr);
	memset(attr, 0, size);
	memcpy(attr, &full, MIN(size, sizeof(full)));
	return error;
}

/* Copies from a port's settings without catching the harness halfway through a change. */
static void read_settings(void *to, const void *from, size_t size)
{
	for (;; usleep(50)) {
		u32 generation = LOAD(fabric->m.generation);
		memcpy(to, from, size);
		atomic_thread_fence(memory_order_acquire);
		if (!(generation & 1) && generation == LOAD(fabric->m.generation))
			return;
	}
}

static const struct port *begin_query(const char *call, struct ibv_context *context, u32 number)
{
	const struct device *device = context_of(context)->device;
	if (gate(call, context))
		return NULL;
	return number - 1 < device->ports ? &device->port[number - 1] : refuse_null(call, EINVAL, "no such port");
}

static int query_port(struct ibv_context *context, u8 number, struct ibv_port_attr *attr, size_t size)
{
	const struct port *shared = begin_query("ibv_query_port", context, number);
	if (!shared)
		return errno;
	struct port port;
	read_settings(&port, shared, offsetof(struct port, pkeys));
	enum { POLLING = 2, DISABLED = 3, LINK_UP = 5 };
	struct ibv_port_attr full = {
		.state = port.state, .max_mtu = IBV_MTU_4096, .active_mtu = port.mtu, .gid_tbl_len = port.gid_len,
		.max_msg_sz = context_of(context)->device->qp_types == 1 << IBV_QPT_UD ? mtu_bytes(port.mtu) : 1 << 30,
		.pkey_tbl_len = port.pkey_len, .lid = port.lid, .sm_lid = port.sm_lid,
		.active_width = port.width, .active_speed = port.speed, .link_layer = port.link_layer,
		.phys_state = port.state != IBV_PORT_DOWN ? LINK_UP : port.disabled ? DISABLED : POLLING,
		.flags = port.grh_required ? IBV_QPF_GRH_REQUIRED : 0,
	};
	memcpy(attr, &full, MIN(size, sizeof(full)));
	return 0;
}

/* The exported call fills the older struct, which ends before port_cap_flags2. */
int ibv_query_port(struct ibv_context *context, u8 number, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, number, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

static int read_gid(const struct port *port, u32 number, u32 index, struct ibv_gid_entry *entry)
{
	struct gid gid;
	if (index >= port->gid_len)
		return EINVAL;
	read_settings(&gid, &port->gids[index], sizeof(gid));
	if (!gid.valid)
		return ENODATA;
	*entry = (struct ibv_gid_entry){gid.gid, index, number, gid.type, gid.ifindex};
	return 0;
}

int ibv_query_gid(struct ibv_context *context, u8 number, int index, union ibv_gid *gid)
{
	const struct port *port = begin_query(__func__, context, number);
	struct ibv_gid_entry entry = {0};
	if (!port)
		return -1;
	if (read_gid(port, number, index, &entry) == EINVAL)
		return errno = EINVAL, -1;
	*gid = entry.gid;
	return 0;
}

int _ibv_query_gid_ex(struct ibv_context *context, u32 number, u32 index, struct ibv_gid_entry *entry, u32 flags,
		      size_t size)
{
	const struct port *port = begin_query(__func__, context, number);
	if (!port)
		return errno;
	if (flags || size < sizeof(*entry))
		return refuse(__func__, EINVAL, "unknown flags, or a short entry");
	return read_gid(port, number, index, entry);
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t max, u32 flags,
			     size_t size)
{
	const struct device *device = context_of(context)->device;
	if (gate(__func__, context))
		return -errno;
	if (flags || size < sizeof(*entries))
		return -refuse(__func__, EINVAL, "unknown flags, or a short entry");
	size_t n = 0;
	for (u32 p = 0; p < device->ports; p++) {
		for (u32 i = 0; i < device->port[p].gid_len; i++) {
			struct ibv_gid_entry entry;
			if (read_gid(&device->port[p], p + 1, i, &entry))
				continue;
			if (n == max)
				return -refuse(__func__, EINVAL, "the table has more entries than the buffer");
			memcpy((u8 *)entries + n++ * size, &entry, sizeof(entry));
		}
	}
	return n;
}

int ibv_query_pkey(struct ibv_context *context, u8 number, int index, __be16 *pkey)
{
	const struct port *port = begin_query(__func__, context, number);
	if (!port)
		return -1;
	if ((u32)index >= port->pkey_len)
		return errno = EINVAL, -1;
	*pkey = htobe16(port->pkeys[index]);
	return 0;
}

int ibv_get_pkey_index(struct ibv_context *context, u8 number, __be16 pkey)
{
	__be16 found;
	for (int i = 0; !ibv_query_pkey(context, number, i, &found); i++)
		if (found == pkey)
			return i;
	return -1;
}

struct ibv_context *ibv_open_device(struct ibv_device *ibv)
{
	if (gate(__func__, NULL))
		return NULL;
	struct device *device = device_of(ibv);
	u32 life = LOAD(device->life);
	if (!(life & 1))
		return errno = ENODEV, NULL;
	struct context *context = calloc(1, sizeof(*context));
	int fd = context ? eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE) : -1;
	if (fd < 0)
		return free(context), NULL;
	context->device = device;
	context->life = life;
	context->events_seen = LOAD(device->event_count);
	context->verbs = (struct verbs_context){
		.query_port = query_port, .query_device_ex = query_device_ex, .create_qp_ex = create_qp_ex,
		.create_cq_ex = device->extended_cq ? create_cq_ex : NULL, .sz = sizeof(struct verbs_context),
		.context = {
			.device = ibv, .cmd_fd = -1, .async_fd = fd, .num_comp_vectors = 4,
			.abi_compat = __VERBS_ABI_IS_EXTENDED,
			.ops = {.poll_cq = poll_cq, .req_notify_cq = req_notify_cq, .post_send = post_send,
				.post_recv = post_recv, .post_srq_recv = post_srq_recv},
		},
	};
	adopt(&context->object, context, CONTEXT, context);
	enlist(&context->object);
	if (removed(context) || context->events_seen != LOAD(device->event_count))
		wake_process(self_owner);
	return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *ibv)
{
	struct context *context = context_of(ibv);
	if (gate(__func__, NULL))
		return -1;
	/* The kernel would free the children and libibverbs leak their memory. Refusing shows the mistake. */
	if (has_children(context))
		return refuse(__func__, EBUSY, "the context still has objects"), -1;
	disown(&context->object);
	close(ibv->async_fd);
	free(context);
	return 0;
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	static const char *const text[] = {
		"success", "local length error", "local QP operation error", "local EE context operation error",
		"local protection error", "Work Request Flushed Error", "memory management operation error",
		"bad response error", "local access error", "remote invalid request error", "remote access error",
		"remote operation error", "transport retry counter exceeded", "RNR retry counter exceeded",
		"local RDD violation error", "remote invalid RD request", "aborted error", "invalid EE context number",
		"invalid EE context state", "fatal error", "response timeout error", "general error",
	};
	return (size_t)status < sizeof(text) / sizeof(*text) ? text[status] : "unknown";
}
