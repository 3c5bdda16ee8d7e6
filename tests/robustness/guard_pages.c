/* A NumPy allocator that puts each array between two pages that trap, flush against one of them. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int flush_with_end;

/* A block is a page that holds the size, a guard, the data, and a guard. */
static size_t page(void) { return (size_t)sysconf(_SC_PAGESIZE); }
static size_t whole_pages(size_t size) { return (size + page() - 1) / page() * page(); }
static size_t *block_of(void *data) { return (size_t *)((uintptr_t)data / page() * page() - 2 * page()); }

static void *allocate(void *context, size_t size) {
    size_t inner = whole_pages(size);
    char *block = mmap(0, inner + 3 * page(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED) return 0;
    *(size_t *)block = size;
    mprotect(block + page(), page(), PROT_NONE);
    mprotect(block + 2 * page() + inner, page(), PROT_NONE);
    return block + 2 * page() + (flush_with_end ? inner - size : 0);
}

static void *allocate_zeros(void *context, size_t count, size_t size) { return allocate(context, count * size); }

static void release(void *context, void *data, size_t size) {
    if (data) munmap(block_of(data), whole_pages(*block_of(data)) + 3 * page());
}

static void *resize(void *context, void *data, size_t size) {
    void *moved = allocate(context, size);
    if (moved && data) {
        memcpy(moved, data, size < *block_of(data) ? size : *block_of(data));
        release(context, data, 0);
    }
    return moved;
}

struct {
    char name[127];
    uint8_t version;
    void *context, *functions[4];
} handler = {"guard_pages", 1, 0, {allocate, allocate_zeros, resize, release}};
