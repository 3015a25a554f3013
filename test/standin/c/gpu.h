/* What the stand-in libcuda and libibverbs tell each other. */
#ifndef STANDIN_GPU_H
#define STANDIN_GPU_H

#include <stdint.h>

/* GPU addresses lie in a window that the processor cannot touch. The bytes are this far above, where only adapters look. */
#define GPU_WINDOW (4ULL << 30)

void standin_set_gpu_window(void *start);

/* All that a stand-in dma-buf holds. */
struct dma_buf { uint64_t magic, addr, size; };
#define DMA_BUF_MAGIC 0x6675622d616d64ULL

#endif
