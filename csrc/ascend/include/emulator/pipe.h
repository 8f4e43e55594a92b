// TPipe, its queues and scratch buffers, and the flags that order the pipes.
#pragma once

#include "emulator/tensor.h"

enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

namespace AscendC {

using TEventID = int8_t;

template <TPosition from, TPosition to, int32_t depth, auto mask = 0>
class TQueBind {
public:
    template <typename T>
    LocalTensor<T> AllocTensor(EMULATOR_SITE) {
        return LocalTensor<T>(emulator::AllocTensor(handle_, site));
    }

    template <typename T>
    bool EnQue(const LocalTensor<T>& tensor, EMULATOR_SITE) {
        emulator::EnQue(handle_, tensor.view, site);
        return true;
    }

    template <typename T>
    LocalTensor<T> DeQue(EMULATOR_SITE) {
        return LocalTensor<T>(emulator::DeQue(handle_, site));
    }

    template <typename T>
    void FreeTensor(LocalTensor<T>& tensor, EMULATOR_SITE) {
        emulator::FreeTensor(handle_, tensor.view, site);
    }

    int32_t GetTensorCountInQue() const { return emulator::QueuedCount(handle_); }
    bool HasTensorInQue() const { return GetTensorCountInQue() > 0; }
    bool VacantInQue() const { return GetTensorCountInQue() < depth; }
    bool HasIdleBuffer() const { return emulator::IdleCount(handle_) > 0; }

private:
    friend class TPipe;
    int handle_ = 0;
};

template <TPosition position, int32_t depth, auto mask = 0>
class TQue : public TQueBind<position == TPosition::VECIN ? TPosition::GM : position,
                             position == TPosition::VECOUT ? TPosition::GM : position, depth, mask> {};

template <TPosition position = TPosition::VECCALC>
class TBuf {
public:
    template <typename T>
    LocalTensor<T> Get(EMULATOR_SITE) {
        return LocalTensor<T>(emulator::WholeScratch(handle_, site));
    }

    template <typename T>
    LocalTensor<T> Get(uint32_t size, EMULATOR_SITE) {
        return GetWithOffset<T>(size, 0, site);
    }

    template <typename T>
    LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offset, EMULATOR_SITE) {
        return LocalTensor<T>(emulator::ScratchPart(handle_, offset, int64_t{size} * sizeof(T), site));
    }

    template <typename T>
    LocalTensor<T> AllocTensor(EMULATOR_SITE) {
        return Get<T>(site);
    }

private:
    friend class TPipe;
    int handle_ = 0;
};

class TPipe {
public:
    TPipe(EMULATOR_SITE) {
        emulator::OpenPipe(site);
        current = this;
    }
    TPipe(const TPipe&) = delete;
    ~TPipe() { Destroy(); }

    template <TPosition from, TPosition to, int32_t depth, auto mask>
    bool InitBuffer(TQueBind<from, to, depth, mask>& queue, uint8_t buffers, uint32_t bytes, EMULATOR_SITE) {
        queue.handle_ = emulator::NewQueue(from, to, depth, buffers, bytes, site);
        return true;
    }

    template <TPosition position>
    bool InitBuffer(TBuf<position>& scratch, uint32_t bytes, EMULATOR_SITE) {
        scratch.handle_ = emulator::NewScratch(bytes, site);
        return true;
    }

    void Reset(EMULATOR_SITE) { emulator::ResetPipe(site); }

    void Destroy() {
        if (current == this) {
            emulator::ClosePipe();
            current = nullptr;
        }
    }

    TEventID FetchEventID(HardEvent event, EMULATOR_SITE) { return emulator::EventId(event, false, site); }

    template <HardEvent event>
    TEventID FetchEventID(EMULATOR_SITE) {
        return emulator::EventId(event, false, site);
    }

    template <HardEvent event>
    TEventID AllocEventID(EMULATOR_SITE) {
        return emulator::EventId(event, true, site);
    }

    template <HardEvent event>
    void ReleaseEventID(TEventID id, EMULATOR_SITE) {
        emulator::ReleaseEventId(event, id, site);
    }

    static inline TPipe* current = nullptr;
};

template <HardEvent event>
void SetFlag(int32_t id, EMULATOR_SITE) {
    emulator::SetFlag(event, id, site);
}

template <HardEvent event>
void WaitFlag(int32_t id, EMULATOR_SITE) {
    emulator::WaitFlag(event, id, site);
}

template <pipe_t pipe>
void PipeBarrier(EMULATOR_SITE) {
    static_assert(pipe != PIPE_S, "PipeBarrier does not take PIPE_S");
    emulator::Barrier(pipe, site);
}

}  // namespace AscendC

inline AscendC::TPipe* GetTPipePtr() { return AscendC::TPipe::current; }
