// Finds missing synchronisation, with vector clocks.
//
// On the chip, copies in (MTE2), vector calls (V) and copies out (MTE3) run side by side. Only queues, flags
// and barriers order them. The emulator runs them in the program's order, numbers the calls of each pipe, and
// stamps each 32-byte block with the last call of each pipe that read it and that wrote it. A conflicting
// call must be known to have ended. The compiler orders vector calls among themselves, and the scalar unit
// with everything.
#include "internal.h"

namespace emulator {
namespace {

using AscendC::HardEvent;

constexpr int kEventIds = 8;
constexpr int kEventKinds = 16;
constexpr uint32_t kRememberedCalls = 1024;
const char* const kPipeNames[] = {"V", "MTE2", "MTE3", "S"};
const char* const kPipeJobs[] = {"vector call", "copy in", "copy out"};

// For each pipe, the number of the last call that has ended.
struct Clock {
    uint32_t ended[kPipeCount];
};

struct Pipe {
    uint32_t issued;
    Clock known;  // what has ended before this pipe's next call starts
    Site sites[kRememberedCalls];
    uint32_t lastRead[kMaxUbBytes / kBlockBytes];
    uint32_t lastWrite[kMaxUbBytes / kBlockBytes];
};

struct Flag {
    bool reserved, set, ofQueue;
    Clock clock;
    Site site;
};

Pipe pipes[kPipeCount];
Flag flags[kEventKinds][kEventIds];

uint32_t Latest(const uint32_t* stamps, int64_t first, int64_t end) {
    uint32_t latest = 0;
    for (int64_t block = first; block < end; ++block) latest = Larger(latest, stamps[block]);
    return latest;
}

Flag& FlagOf(HardEvent event, int id) {
    if (id < 0 || id >= kEventIds) Fail("flag", "the event id %d is outside 0..%d", id, kEventIds - 1);
    return flags[static_cast<int>(event)][id];
}

int FreeEventId(HardEvent event) {
    for (int id = 0; id < kEventIds; ++id) {
        if (!FlagOf(event, id).reserved) return id;
    }
    Fail("flag", "queue buffers and AllocEventID hold all %d ids of this event", kEventIds);
}

Clock Signal(pipe_t pipe) {
    if (pipe == PIPE_S) return {};
    Clock clock = pipes[pipe].known;
    clock.ended[pipe] = pipes[pipe].issued;
    return clock;
}

// The scalar unit issues every call, so when it waits, all pipes do.
void Await(pipe_t pipe, const Clock& clock) {
    for (int waiting = 0; waiting < kPipeCount; ++waiting) {
        if (pipe != PIPE_S && pipe != waiting) continue;
        uint32_t* ended = pipes[waiting].known.ended;
        for (int other = 0; other < kPipeCount; ++other)
            ended[other] = Larger(ended[other], clock.ended[other]);
    }
}

void AwaitEverything() {
    for (int pipe = 0; pipe < kPipeCount; ++pipe) Await(PIPE_S, Signal(static_cast<pipe_t>(pipe)));
}

}  // namespace

uint32_t Issue(pipe_t pipe) {
    Pipe& self = pipes[pipe];
    self.sites[++self.issued % kRememberedCalls] = CurrentSite();
    return self.issued;
}

bool HasEnded(pipe_t earlier, uint32_t number, pipe_t later) {
    return number <= pipes[later].known.ended[earlier];
}

void FailUnordered(pipe_t earlier, uint32_t number, pipe_t later, const char* what) {
    char fix[96];
    if (earlier == later) {
        snprintf(fix, sizeof(fix), "PipeBarrier<PIPE_%s>()", kPipeNames[later]);
    } else {
        snprintf(fix, sizeof(fix), "a queue, or SetFlag and WaitFlag of HardEvent::%s_%s",
                 kPipeNames[earlier], kPipeNames[later]);
    }
    const bool remembered = pipes[earlier].issued - number < kRememberedCalls;
    Fail("sync", "the %s at %s may still be %s the same bytes. Order the two with %s", kPipeJobs[earlier],
         remembered ? Where(pipes[earlier].sites[number % kRememberedCalls]).text : "an earlier line", what,
         fix);
}

void Touch(pipe_t pipe, int64_t start, int64_t bytes, bool write) {
    const int64_t first = start / kBlockBytes;
    const int64_t end = RoundUpToBlock(start + bytes) / kBlockBytes;
    for (pipe_t other : {PIPE_V, PIPE_MTE2, PIPE_MTE3}) {
        if (other == pipe && pipe != PIPE_MTE2) continue;  // two copies in may overtake each other
        if (other != PIPE_MTE3) {
            const uint32_t writer = Latest(pipes[other].lastWrite, first, end);
            if (!HasEnded(other, writer, pipe)) FailUnordered(other, writer, pipe, "writing");
        }
        if (write && other != PIPE_MTE2) {
            const uint32_t reader = Latest(pipes[other].lastRead, first, end);
            if (!HasEnded(other, reader, pipe)) FailUnordered(other, reader, pipe, "reading");
        }
    }
    uint32_t* stamps = write ? pipes[pipe].lastWrite : pipes[pipe].lastRead;
    const uint32_t number = pipes[pipe].issued;
    for (int64_t block = first; block < end; ++block) stamps[block] = number;
}

int EventId(HardEvent event, bool reserve, Site site) {
    Begin(reserve ? "AllocEventID" : "FetchEventID", site);
    const int id = FreeEventId(event);
    FlagOf(event, id).reserved = reserve;
    return id;
}

// A queue takes the lowest id that is not reserved, even one that the kernel has fetched and set.
Handover HandOver(pipe_t from, pipe_t to) {
    if (from == to) return {};
    const auto event = static_cast<HardEvent>(4 * from + to);
    const int id = FreeEventId(event);
    Flag& flag = FlagOf(event, id);
    if (flag.set) {
        Fail("flag", "the queue takes the event id of the flag set at %s. Get that id from AllocEventID",
             Where(flag.site).text);
    }
    flag = {true, false, true, Signal(from), CurrentSite()};
    return {true, event, id};
}

void TakeOver(const Handover& handover, pipe_t pipe) {
    if (!handover.pending) return;
    Flag& flag = FlagOf(handover.event, handover.id);
    Await(pipe, flag.clock);
    flag = {};
}

void ReleaseEventId(HardEvent event, int id, Site site) {
    Begin("ReleaseEventID", site);
    Flag& flag = FlagOf(event, id);
    if (!flag.reserved || flag.ofQueue) Fail("flag", "the id %d did not come from AllocEventID", id);
    flag.reserved = false;
}

void SetFlag(HardEvent event, int id, Site site) {
    Begin("SetFlag", site);
    Flag& flag = FlagOf(event, id);
    if (flag.set) Fail("flag", "the flag was set at %s and has not been waited for", Where(flag.site).text);
    if (flag.ofQueue) {
        Fail("flag", "a queue has held the id %d since %s. Get an id from FetchEventID", id,
             Where(flag.site).text);
    }
    flag = {flag.reserved, true, false, Signal(static_cast<pipe_t>(static_cast<int>(event) / 4)), site};
}

void WaitFlag(HardEvent event, int id, Site site) {
    Begin("WaitFlag", site);
    Flag& flag = FlagOf(event, id);
    if (!flag.set)
        Fail("flag", "no SetFlag with this event and id came before, so the chip would wait for ever");
    flag.set = false;
    Await(static_cast<pipe_t>(static_cast<int>(event) % 4), flag.clock);
}

void Barrier(pipe_t pipe, Site site) {
    Begin("PipeBarrier", site);
    if (pipe == PIPE_ALL) return AwaitEverything();
    Await(pipe, Signal(pipe));
}

void FinishPipes() {
    for (auto& kind : flags) {
        for (Flag& flag : kind) {
            flag.reserved = flag.ofQueue = false;
            if (!flag.set) continue;
            Begin("SetFlag", flag.site);
            Fail("flag", "the kernel ends without a WaitFlag for this flag, which upsets the next kernel");
        }
    }
    AwaitEverything();
}

}  // namespace emulator
