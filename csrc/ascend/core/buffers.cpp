// The Unified Buffer: its allocation, the discipline of queues, and the checks on an operand.
//
//   Free --AllocTensor--> Held --EnQue--> Queued --DeQue--> Held --FreeTensor--> Free
#include "internal.h"

namespace emulator {

UnifiedBuffer ub;

namespace {

using AscendC::TPosition;

enum class State { Free, Held, Queued, Scratch };

struct Buffer {
    int64_t start, end;
    State state;
    uint32_t lease;
    uint64_t turn;      // when it was queued
    Handover handover;  // what the next holder waits for
    Site site;          // where the state last changed
};

struct Queue {
    int first, count, depth, next;
    pipe_t producer, consumer;
};

constexpr int kCapacity = 256;

Buffer buffers[kCapacity];
Queue queues[kCapacity];  // a TBuf is a queue of one buffer that never moves
int bufferCount = 0;
int queueCount = 0;
int handleBase = 0;  // grows at each Reset, so that old handles are caught
int buffersAt[4];
int64_t allocated = 0;
uint32_t leases = 0;
uint64_t turns = 0;
bool pipeIsOpen = false;

int AddQueue(Queue queue, int64_t bytes, State state) {
    if (!pipeIsOpen) Fail("buffer", "the TPipe has been destroyed");
    if (bytes == 0 || queue.count == 0) Fail("buffer", "the length and the number of buffers must not be 0");
    if (bufferCount + queue.count > Smaller<int64_t>(chip.maxBuffers, kCapacity)) {
        Fail("buffer-count", "a kernel may have at most %lld buffers. Share one TBuf with GetWithOffset",
             N(chip.maxBuffers));
    }
    bytes = RoundUpToBlock(bytes);
    if (allocated + queue.count * bytes > chip.ubBytes) {
        Fail("buffer-size",
             "the buffers now take %lld bytes, and the Unified Buffer of %s has %u. Use smaller tiles",
             N(allocated + queue.count * bytes), chip.soc, chip.ubBytes);
    }
    queue.first = bufferCount;
    for (int i = 0; i < queue.count; ++i) {
        buffers[bufferCount++] = {allocated, allocated + bytes, state, ++leases, 0, {}, CurrentSite()};
        if (state == State::Scratch) MarkNeverWritten(allocated, bytes);
        allocated += bytes;
    }
    counters.peakBufferBytes = Larger(counters.peakBufferBytes, allocated);
    queues[queueCount++] = queue;
    return handleBase + queueCount;
}

Queue& QueueOf(int handle) {
    if (handle <= handleBase || handle > handleBase + queueCount) {
        Fail("queue", "InitBuffer has not been called for this queue or buffer");
    }
    return queues[handle - handleBase - 1];
}

int CountIn(const Queue& queue, State state) {
    int count = 0;
    for (int i = 0; i < queue.count; ++i) count += buffers[queue.first + i].state == state;
    return count;
}

Local TensorOf(int index) { return {buffers[index].start, buffers[index].end, index, buffers[index].lease}; }

Buffer& BufferOf(const Local& tensor, const char* role) {
    if (tensor.buffer < 0) Fail("queue", "%s is a tensor that was never given a buffer", role);
    if (tensor.buffer >= bufferCount || buffers[tensor.buffer].lease != tensor.lease) {
        Fail("queue", "%s has been freed", role);
    }
    Buffer& buffer = buffers[tensor.buffer];
    if (buffer.state == State::Queued) {
        Fail("queue", "%s was queued at %s. DeQue it first", role, Where(buffer.site).text);
    }
    return buffer;
}

Buffer& HeldBuffer(const Queue& queue, const Local& tensor) {
    Buffer& buffer = BufferOf(tensor, "the tensor");
    if (tensor.buffer < queue.first || tensor.buffer >= queue.first + queue.count) {
        Fail("queue", "the tensor did not come from this queue");
    }
    return buffer;
}

void Move(Buffer& buffer, State state) {
    buffer.state = state;
    buffer.site = CurrentSite();
}

void ReleaseAll() {
    for (int i = 0; i < bufferCount; ++i) {
        if (buffers[i].state == State::Free || buffers[i].state == State::Scratch) continue;
        Begin(nullptr, buffers[i].site);
        Fail("queue", "the kernel ends without a %s for this tensor",
             buffers[i].state == State::Held ? "FreeTensor" : "DeQue");
    }
    handleBase += queueCount;
    bufferCount = queueCount = 0;
    allocated = 0;
    memset(buffersAt, 0, sizeof(buffersAt));
}

}  // namespace

void OpenPipe(Site site) {
    Begin("TPipe", site);
    if (pipeIsOpen) Fail("buffer", "a kernel may have one TPipe at a time");
    pipeIsOpen = true;
}

void ClosePipe() {
    ReleaseAll();
    FinishPipes();
    pipeIsOpen = false;
}

void ResetPipe(Site site) {
    Begin("Reset", site);
    ReleaseAll();
    FinishPipes();
}

int64_t AllocatedBytes() { return allocated; }

bool SetPipeOpen(bool isOpen) {
    const bool wasOpen = pipeIsOpen;
    pipeIsOpen = isOpen;
    return wasOpen;
}

int NewQueue(TPosition from, TPosition to, int depth, int count, int64_t bytes, Site site) {
    Begin("InitBuffer", site);
    const bool straightThrough = from == TPosition::VECIN && to == TPosition::VECOUT;
    const pipe_t producer = from == TPosition::GM || straightThrough ? PIPE_MTE2 : PIPE_V;
    const pipe_t consumer = to == TPosition::GM || straightThrough ? PIPE_MTE3 : PIPE_V;
    int& atPosition = buffersAt[static_cast<int>(from == TPosition::GM ? to : from)];
    atPosition += count;
    if (atPosition > chip.maxQueueBuffers) {
        Fail("buffer-count", "the queues at one position may have %lld buffers in all, and these have %d",
             N(chip.maxQueueBuffers), atPosition);
    }
    return AddQueue({0, count, depth, 0, producer, consumer}, bytes, State::Free);
}

int NewScratch(int64_t bytes, Site site) {
    Begin("InitBuffer", site);
    return AddQueue({0, 1, 0, 0, PIPE_V, PIPE_V}, bytes, State::Scratch);
}

Local WholeScratch(int handle, Site site) {
    Begin("Get", site);
    return TensorOf(QueueOf(handle).first);
}

Local ScratchPart(int handle, int64_t offset, int64_t bytes, Site site) {
    Local tensor = WholeScratch(handle, site);
    if (offset % kBlockBytes != 0)
        Fail("alignment", "the offset %lld is not a multiple of 32 bytes", N(offset));
    if (offset + bytes > tensor.end - tensor.start) {
        Fail("ub-bounds", "%lld bytes at offset %lld overrun a buffer of %lld", N(bytes), N(offset),
             N(tensor.end - tensor.start));
    }
    tensor.start += offset;
    tensor.end = tensor.start + bytes;
    return tensor;
}

Local AllocTensor(int handle, Site site) {
    Begin("AllocTensor", site);
    Queue& queue = QueueOf(handle);
    for (int tries = 0; tries < queue.count; ++tries) {
        const int index = queue.first + queue.next;
        queue.next = (queue.next + 1) % queue.count;
        Buffer& buffer = buffers[index];
        if (buffer.state != State::Free) continue;
        Move(buffer, State::Held);
        TakeOver(buffer.handover, queue.producer);
        MarkNeverWritten(buffer.start, buffer.end - buffer.start);
        return TensorOf(index);
    }
    Fail("queue", "all %d buffers of the queue are in use. A FreeTensor is missing", queue.count);
}

void EnQue(int handle, const Local& tensor, Site site) {
    Begin("EnQue", site);
    const Queue& queue = QueueOf(handle);
    Buffer& buffer = HeldBuffer(queue, tensor);
    if (CountIn(queue, State::Queued) >= queue.depth) {
        Fail("queue", "the queue is full: its depth is %d. DeQue first, or declare a deeper queue",
             queue.depth);
    }
    Move(buffer, State::Queued);
    buffer.turn = ++turns;
    buffer.handover = HandOver(queue.producer, queue.consumer);
}

Local DeQue(int handle, Site site) {
    Begin("DeQue", site);
    const Queue& queue = QueueOf(handle);
    int oldest = -1;
    for (int i = queue.first; i < queue.first + queue.count; ++i) {
        if (buffers[i].state == State::Queued && (oldest < 0 || buffers[i].turn < buffers[oldest].turn))
            oldest = i;
    }
    if (oldest < 0) Fail("queue", "the queue is empty. An EnQue is missing");
    Move(buffers[oldest], State::Held);
    TakeOver(buffers[oldest].handover, queue.consumer);
    return TensorOf(oldest);
}

void FreeTensor(int handle, const Local& tensor, Site site) {
    Begin("FreeTensor", site);
    const Queue& queue = QueueOf(handle);
    Buffer& buffer = HeldBuffer(queue, tensor);
    Move(buffer, State::Free);
    buffer.lease = ++leases;
    buffer.handover = HandOver(queue.consumer, queue.producer);
}

int QueuedCount(int handle) { return CountIn(QueueOf(handle), State::Queued); }
int IdleCount(int handle) { return CountIn(QueueOf(handle), State::Free); }

Span CheckRange(const Local& tensor, int64_t offset, int64_t bytes, const char* role) {
    const int64_t room = Smaller(tensor.end, BufferOf(tensor, role).end) - tensor.start;
    if (offset + bytes > room) {
        Fail("ub-bounds", "%s needs %lld bytes, and its tensor has %lld", role, N(offset + bytes),
             N(Larger<int64_t>(room, 0)));
    }
    return {tensor.start + offset, bytes, role};
}

Span CheckOperand(const Local& tensor, int64_t bytes, const char* role) {
    const Span span = CheckRange(tensor, 0, bytes, role);
    if (span.start % kBlockBytes != 0) {
        Fail("alignment", "%s starts %lld bytes past a 32-byte boundary. Shift data with Gather", role,
             N(span.start % kBlockBytes));
    }
    return span;
}

void CheckDisjoint(const Span& a, const Span& b) {
    const int64_t shared = Smaller(a.start + a.bytes, b.start + b.bytes) - Larger(a.start, b.start);
    if (shared > 0)
        Fail("overlap", "%s and %s share %lld bytes. Give one its own buffer", a.role, b.role, N(shared));
}

void CheckSameOrDisjoint(const Span& dst, const Span& src) {
    if (dst.start != src.start || dst.bytes != src.bytes) CheckDisjoint(dst, src);
}

Span VectorSource(const Local& tensor, int64_t bytes, const char* role) {
    const Span span = CheckOperand(tensor, bytes, role);
    Touch(PIPE_V, span.start, bytes, false);
    return span;
}

// Every vector call starts with its destination, which is where it gets its number.
Span VectorDestination(const Local& tensor, int64_t bytes, const char* role) {
    const Span span = CheckOperand(tensor, bytes, role);
    Issue(PIPE_V);
    Touch(PIPE_V, span.start, bytes, true);
    return span;
}

void GetLocal(const Local& tensor, int64_t index, void* value, Site site) {
    Begin("GetValue", site);
    ++counters.scalarAccesses;
    const Span span = CheckRange(tensor, index * SizeOf(tensor.type), SizeOf(tensor.type), "the element");
    RequireDefined(span.start, span.bytes, "a scalar");
    memcpy(value, ub.data + span.start, span.bytes);
}

void SetLocal(const Local& tensor, int64_t index, const void* value, Site site) {
    Begin("SetValue", site);
    ++counters.scalarAccesses;
    const Span span = CheckRange(tensor, index * SizeOf(tensor.type), SizeOf(tensor.type), "the element");
    memcpy(ub.data + span.start, value, span.bytes);
    MarkDefined(span.start, span.bytes);
}

}  // namespace emulator
