// LocalTensor and GlobalTensor: typed views. They are checked where they are used, not where they are made.
#pragma once

#include "emulator/core.h"

namespace AscendC {

template <typename T>
class LocalTensor {
public:
    LocalTensor() {}
    explicit LocalTensor(const emulator::Local& bytes) : view(bytes) {
        view.type = emulator::TypeOf<T>::value;
    }

    LocalTensor operator[](uint32_t offset) const {
        LocalTensor rest = *this;
        rest.view.start += int64_t{offset} * kSize;
        return rest;
    }

    template <typename U>
    LocalTensor<U> ReinterpretCast() const {
        return LocalTensor<U>(view);
    }

    uint32_t GetSize() const { return (view.end - view.start) / kSize; }
    uint32_t GetLength() const { return view.end - view.start; }
    void SetSize(uint32_t size) { view.end = view.start + int64_t{size} * kSize; }

    T GetValue(uint32_t index, EMULATOR_SITE) const {
        T value;
        emulator::GetLocal(view, index, &value, site);
        return value;
    }

    template <typename U>
    void SetValue(uint32_t index, U value, EMULATOR_SITE) const {
        const T converted = static_cast<T>(value);
        emulator::SetLocal(view, index, &converted, site);
    }

    emulator::Local view;

private:
    static constexpr int64_t kSize = sizeof(T);
};

template <typename T>
class GlobalTensor {
public:
    // As on the chip, `size` is only recorded. The bounds that hold are those of the op's real tensor.
    void SetGlobalBuffer(T* buffer, uint64_t size = 0) {
        place = {reinterpret_cast<uint8_t*>(buffer), 0};
        size_ = size;
    }

    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor rest = *this;
        rest.place.offset = static_cast<int64_t>(place.offset + offset * sizeof(T));
        rest.size_ = size_ > offset ? size_ - offset : 0;
        return rest;
    }

    template <typename U>
    GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> other;
        other.SetGlobalBuffer(nullptr, size_ * sizeof(T) / sizeof(U));
        other.place = place;
        return other;
    }

    uint64_t GetSize() const { return size_; }

    T GetValue(uint64_t index, EMULATOR_SITE) const {
        T value;
        emulator::GetGlobal((*this)[index].place, sizeof(T), &value, site);
        return value;
    }

    void SetValue(uint64_t index, T value, EMULATOR_SITE) {
        emulator::SetGlobal((*this)[index].place, sizeof(T), &value, site);
    }

    emulator::Global place;

private:
    uint64_t size_ = 0;
};

}  // namespace AscendC
