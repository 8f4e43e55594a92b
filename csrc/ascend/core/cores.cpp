// Runs the blocks. Each has a stack of its own, and runs until it ends or comes to a SyncAll; then the next
// does. They share one Unified Buffer, so a core must hold none of it while it waits.
#include <sys/mman.h>
#include <ucontext.h>

#include "internal.h"

namespace emulator {

Launch launch = {};

namespace {

constexpr size_t kStackBytes = 8 << 20;

struct Core {
    ucontext_t context;
    bool isWaiting;
    Site site;  // of its SyncAll
};

Core* cores = nullptr;
ucontext_t scheduler;
int64_t blockIndex = 0;
KernelMetaType kernelType = KERNEL_TYPE_AIV_ONLY;

// A stack that overflows runs into a page that cannot be touched.
void* NewStack() {
    void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (stack == MAP_FAILED) Fail("memory", "this machine has no room for another core's stack");
    mprotect(stack, kStackBytes / 8, PROT_NONE);
    return stack;
}

// Tells whether it waits at a SyncAll.
bool Resume(Core& core) {
    core.isWaiting = false;
    StartCore();
    swapcontext(&scheduler, &core.context);
    if (!core.isWaiting) ClosePipe();
    return core.isWaiting;
}

}  // namespace

int64_t BlockIndex() { return blockIndex; }
void SetKernelType(KernelMetaType type) { kernelType = type; }

void RunCores(void (*kernel)()) {
    cores = static_cast<Core*>(Allocate(launch.blocks * sizeof(Core)));
    for (uint32_t block = 0; block < launch.blocks; ++block) {
        ucontext_t& context = cores[block].context;
        getcontext(&context);
        context.uc_stack.ss_sp = NewStack();
        context.uc_stack.ss_size = kStackBytes;
        context.uc_link = &scheduler;
        makecontext(&context, kernel, 0);
    }
    for (uint32_t waiting = launch.blocks; waiting > 0;) {
        StartRound();
        waiting = 0;
        for (blockIndex = 0; blockIndex < launch.blocks; ++blockIndex) waiting += Resume(cores[blockIndex]);
        for (uint32_t block = 0; waiting < launch.blocks && block < launch.blocks; ++block) {
            if (!cores[block].isWaiting) continue;
            Begin("SyncAll", cores[block].site);
            Fail("cores", "another core ends without coming here, so this one would wait for ever");
        }
    }
}

void SyncAll(Site site) {
    Begin("SyncAll", site);
    if (!chip.syncsCores) Fail("cores", "it is not promised to make the cores of %s wait. Use one block", chip.soc);
    if (kernelType != KERNEL_TYPE_MIX_AIV_1_0)
        Fail("cores", "it needs KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0) in the kernel");
    if (!launch.startsTogether)
        Fail("cores", "it may wait for ever unless TilingFunc calls SetScheduleMode(1)");
    if (AllocatedBytes() > 0) Fail("cores", "the emulator takes it only while no buffer is allocated. Call Reset first");
    FinishPipes();
    const bool hasPipe = SetPipeOpen(false);
    Core& core = cores[blockIndex];
    core.isWaiting = true;
    core.site = site;
    swapcontext(&core.context, &scheduler);
    SetPipeOpen(hasPipe);
}

}  // namespace emulator
