// The few calls of libcuda that are needed. Their types are spelt out, so that building needs no CUDA headers.
#ifndef FABRIC_EXPORTER_CUDA_H
#define FABRIC_EXPORTER_CUDA_H

#include <stddef.h>
#include <stdint.h>

// X(name, symbol, parameters, arguments). Each cu_NAME returns a CUresult, which is 0 for success.
#define CU_CALLS(X)                                                                                      \
	X(init, cuInit, (unsigned flags), (flags))                                                       \
	X(error_name, cuGetErrorName, (int result, const char **name), (result, name))                   \
	X(count, cuDeviceGetCount, (int *count), (count))                                                \
	X(device, cuDeviceGet, (int *device, int index), (device, index))                                \
	X(name, cuDeviceGetName, (char *text, int room, int device), (text, room, device))               \
	X(bus_id, cuDeviceGetPCIBusId, (char *text, int room, int device), (text, room, device))         \
	X(attribute, cuDeviceGetAttribute, (int *value, int which, int device), (value, which, device))  \
	X(retain_context, cuDevicePrimaryCtxRetain, (void **context, int device), (context, device))     \
	X(set_context, cuCtxSetCurrent, (void *context), (context))                                      \
	X(synchronize, cuCtxSynchronize, (void), ())                                                     \
	X(allocate, cuMemAlloc_v2, (uint64_t *addr, size_t size), (addr, size))                          \
	X(fill, cuMemsetD8_v2, (uint64_t addr, unsigned char value, size_t size), (addr, value, size))   \
	X(copy_out, cuMemcpyDtoH_v2, (void *to, uint64_t from, size_t size), (to, from, size))           \
	X(set_attribute, cuPointerSetAttribute, (const void *value, int which, uint64_t addr), (value, which, addr))

#define CU_DECLARE(name, symbol, parameters, arguments) int cu_##name parameters;
CU_CALLS(CU_DECLARE)

enum {
	CU_OUT_OF_MEMORY = 2,
	CU_NO_DEVICE = 100,
	CU_NOT_SUPPORTED = 801,
	CU_HAS_DMA_BUF = 124, // a device's attribute
	CU_SYNC_MEMOPS = 6,   // a pointer's
};

// cu_load returns NULL, or what the dynamic loader said.
const char *cu_load(void);

// cu_use makes a device's context that of cu_enter and cu_fetch.
int cu_use(int device);
// cu_enter makes it the calling thread's.
int cu_enter(void);
// cu_fetch copies out of the GPU, on any thread.
int cu_fetch(void *to, uint64_t from, size_t size);

// cu_export gives a range of whole pages as a dma-buf. It needs CUDA 11.7.
int cu_export(int *fd, uint64_t addr, size_t size);

#endif
