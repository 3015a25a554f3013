/* Addresses: which are valid, where they lead, and the header that they put on a datagram. */
#include "standin.h"
#include <endian.h>

static bool is_ipv4(const union ibv_gid *gid) { return !memcmp(gid->raw, "\0\0\0\0\0\0\0\0\0\0\xff\xff", 12); }
static bool is_link_local(const union ibv_gid *gid) { return gid->raw[0] == 0xfe && gid->raw[1] == 0x80; }
bool is_group(const union ibv_gid *gid) { return gid->raw[0] == 0xff || (is_ipv4(gid) && gid->raw[12] >> 4 == 0xe); }

static bool in_subnet(const struct gid *of, const union ibv_gid *gid)
{
	u32 bytes = of->prefix_bits / 8, bits = of->prefix_bits % 8;
	return !memcmp(of->gid.raw, gid->raw, bytes) && (!bits || !((of->gid.raw[bytes] ^ gid->raw[bytes]) >> (8 - bits)));
}

/* Why the device refuses the address, or NULL. */
const char *check_path(const struct device *device, const struct ibv_ah_attr *path)
{
	if (path->port_num - 1u >= device->ports)
		return "no such port";
	const struct port *port = &device->port[path->port_num - 1];
	bool ethernet = port->link_layer != IBV_LINK_LAYER_INFINIBAND;
	if (path->sl > 15)
		return "the service level is over 15";
	if (path->static_rate == 1 || path->static_rate > 24)
		return "unknown static rate";
	if (!path->is_global)
		return ethernet || port->grh_required ? "this port needs is_global" : NULL;
	const struct gid *source = &port->gids[path->grh.sgid_index];
	if (path->grh.sgid_index >= port->gid_len || !source->valid)
		return "the source GID's slot is empty";
	if (path->grh.flow_label >> 20)
		return "the flow label is over 20 bits";
	if (source->type == IBV_GID_TYPE_ROCE_V2 && path->grh.dgid.raw[0] != 0xff &&
	    is_ipv4(&source->gid) != is_ipv4(&path->grh.dgid))
		return "the GIDs are of different address families";
	return NULL;
}

bool reaches_group(const struct port *from, const struct port *to)
{
	return from->state == IBV_PORT_ACTIVE && to->state == IBV_PORT_ACTIVE && from->network == to->network &&
	       from->link_layer == to->link_layer;
}

static bool leads_to(const struct port *from, const struct ibv_ah_attr *path, const struct port *to, bool *routed)
{
	if (!reaches_group(from, to))
		return false;
	bool infiniband = from->link_layer == IBV_LINK_LAYER_INFINIBAND;
	if (infiniband && (!from->lid || !to->lid || to->lid != path->dlid))
		return false;
	if (!path->is_global)
		return !to->grh_required && in_subnet(&from->gids[0], &to->gids[0].gid);
	const struct gid *source = &from->gids[path->grh.sgid_index];
	const union ibv_gid *wanted = &path->grh.dgid;
	bool found = false;
	for (const struct gid *gid = to->gids; gid < to->gids + to->gid_len && !found; gid++)
		found = gid->valid && gid->type == source->type && !memcmp(&gid->gid, wanted, sizeof(*wanted));
	if (!found || !source->valid)
		return false;
	*routed = !in_subnet(source, wanted);
	return !*routed || (path->grh.hop_limit > 1 && source->type != IBV_GID_TYPE_ROCE_V1 &&
			    !is_link_local(&source->gid) && !is_link_local(wanted));
}

/* The generation, then a bit for a router on the way, then the port's number on the fabric + 1. */
static u64 search(const struct port *from, const struct ibv_ah_attr *path, u64 generation)
{
	for (u32 d = 0; d < LOAD(fabric->m.devices); d++) {
		const struct device *device = &fabric->m.device[d];
		for (u32 p = 0; p < device->ports && LOAD(device->life) & 1; p++) {
			bool routed = false;
			if (leads_to(from, path, &device->port[p], &routed))
				return generation << 32 | routed << 24 | (d * MAX_PORTS + p + 1);
		}
	}
	return generation << 32;
}

__attribute__((noinline)) static u64 refresh(route_cache *cache, const struct port *from, const struct ibv_ah_attr *path)
{
	u64 found = 0;
	for (u32 generation; found >> 32 != (generation = LOAD(fabric->m.generation));) {
		if (generation & 1) {
			usleep(20);
			continue;
		}
		found = search(from, path, generation);
		STORE(*cache, found);
	}
	return found;
}

struct route resolve(route_cache *cache, const struct port *from, const struct ibv_ah_attr *path)
{
	u64 found = LOAD(*cache);
	if (found >> 32 != LOAD(fabric->m.generation))
		found = refresh(cache, from, path);
	u32 port = (found & 0xffffff) - 1;
	if (port == ~0u)
		return (struct route){0};
	return (struct route){&fabric->m.device[port / MAX_PORTS].port[port % MAX_PORTS], found >> 24 & 1};
}

static void build_ipv4(u8 ip[static 20], const struct packet *packet, const struct gid *source, u8 ttl)
{
	u32 length = 20 + 8 + 12 + 8 + roundup(packet->length, 4) + 4, sum = 0; /* IP, UDP, BTH, DETH, ICRC */
	memcpy(ip, (u8[12]){0x45, packet->path.grh.traffic_class, length >> 8, length, 0, 0, 0x40, 0, ttl, 17}, 12);
	memcpy(ip + 12, source->gid.raw + 12, 4);
	memcpy(ip + 16, packet->path.grh.dgid.raw + 12, 4);
	for (int i = 0; i < 20; i += 2)
		sum += ip[i] << 8 | ip[i + 1];
	sum = (sum & 0xffff) + (sum >> 16);
	sum = ~(sum + (sum >> 16));
	ip[10] = sum >> 8;
	ip[11] = sum;
}

void build_grh(u8 out[static GRH_BYTES], const struct packet *packet)
{
	/* What a real adapter leaves undefined is not zero here, so that nobody comes to rely on it. */
	memset(out, 0xa5, GRH_BYTES);
	if (!packet->path.is_global)
		return;
	const struct ibv_global_route *route = &packet->path.grh;
	const struct gid *source = &packet->from->gids[route->sgid_index];
	u8 hops = route->hop_limit - packet->route.routed;
	bool v2 = source->type == IBV_GID_TYPE_ROCE_V2;
	if (v2 && is_ipv4(&source->gid)) {
		build_ipv4(out + 20, packet, source, hops);
		return;
	}
	struct ibv_grh grh = {
		.version_tclass_flow = htobe32(6u << 28 | route->traffic_class << 20 | route->flow_label),
		.paylen = htobe16((v2 ? 32 : 24) + roundup(packet->length, 4)), .next_hdr = v2 ? 17 : 0x1b,
		.hop_limit = hops, .sgid = source->gid, .dgid = route->dgid,
	};
	memcpy(out, &grh, GRH_BYTES);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	struct context *context = context_of(pd->context);
	if (gate(__func__, pd->context))
		return NULL;
	if (!(context->device->qp_types & 1 << IBV_QPT_UD))
		return refuse_null(__func__, EOPNOTSUPP, "the device has no UD");
	const char *why = check_path(context->device, attr);
	struct ah *ah = why ? refuse_null(__func__, EINVAL, why) : calloc(1, sizeof(*ah));
	if (!ah)
		return NULL;
	adopt(&ah->object, ah, AH, context);
	ah->ibv = (struct ibv_ah){pd->context, pd, ah->object.id};
	ah->attr = *attr;
	resolve(&ah->route, &context->device->port[attr->port_num - 1], attr);
	((struct pd *)pd)->object.users++;
	char path[256];
	record("AH", &ah->object, "\"PD\":%u,\"Path\":%s", pd->handle, path_json(path, attr));
	enlist(&ah->object);
	return &ah->ibv;
}

int ibv_destroy_ah(struct ibv_ah *ibv)
{
	struct ah *ah = (struct ah *)ibv;
	if (gate(__func__, NULL))
		return errno;
	disown(&ah->object);
	((struct pd *)ibv->pd)->object.users--;
	free(ah);
	return 0;
}
