#include "picture.h"

namespace {

constexpr size_t kRgba = 4;

// Colours are a last or a third last axis of 3 or 4. Any other tensor is gray, and rows and columns are its
// last two axes that are longer than 1.
struct Layout {
    explicit Layout(const Tensor& tensor) {
        std::vector<size_t> axes = {1, 1, 1};
        for (int64_t size : tensor.shape) {
            if (size > 1) axes.push_back(size);
        }
        const auto isColour = [](size_t size) { return size == 3 || size == 4; };
        const size_t* last = &axes.back();
        const bool interleaved = isColour(last[0]) && last[-2] > 1;
        channels = interleaved ? last[0] : isColour(last[-2]) ? last[-2] : 1;
        height = interleaved ? last[-2] : last[-1];
        width = interleaved ? last[-1] : last[0];
        pixelStep = interleaved ? channels : 1;
        channelStep = interleaved ? 1 : height * width;
    }

    size_t Index(size_t y, size_t x, size_t channel) const {
        return (y * width + x) * pixelStep + channel * channelStep;
    }
    size_t FrameElements() const { return height * width * channels; }

    size_t height, width, channels, pixelStep, channelStep;
};

// OpenCV's RGB2GRAY.
uint8_t Gray(const uint8_t* pixel) {
    return (9798 * pixel[0] + 19235 * pixel[1] + 3735 * pixel[2] + 16384) >> 15;
}

struct Levels {
    double black, white;

    uint8_t ToByte(double value) const {
        const double level = (value - black) / (white - black) * 255;
        return level > 0 ? static_cast<uint8_t>(rint(fmin(level, 255))) : 0;
    }
};

Levels LevelsOf(const Bytes& data, const Dtype& dtype, size_t count) {
    if (dtype.isLevels) return {0, 255};
    Levels levels = {INFINITY, -INFINITY};
    for (size_t i = 0; i < count; ++i) {
        const double value = dtype.read(data.data(), i);
        if (isfinite(value)) levels = {fmin(levels.black, value), fmax(levels.white, value)};
    }
    return levels.black < levels.white ? levels : Levels{0, 1};
}

}  // namespace

Bytes ToTensor(const Picture& picture, const Tensor& tensor, bool mirrored) {
    const Layout layout(tensor);
    Bytes data(tensor.ByteSize());
    for (size_t frame = 0; frame < tensor.Elements(); frame += layout.FrameElements()) {
        for (size_t y = 0; y < layout.height; ++y) {
            const uint8_t* row = &picture.rgba[y * picture.height / layout.height * picture.width * kRgba];
            for (size_t x = 0; x < layout.width; ++x) {
                const size_t column = (mirrored ? layout.width - 1 - x : x) * picture.width / layout.width;
                const uint8_t* pixel = row + column * kRgba;
                for (size_t channel = 0; channel < layout.channels; ++channel) {
                    const uint8_t level = layout.channels == 1 ? Gray(pixel) : pixel[channel];
                    tensor.dtype.writeLevel(data.data(), frame + layout.Index(y, x, channel), level);
                }
            }
        }
    }
    return data;
}

Picture ToPicture(const Bytes& data, const Tensor& tensor) {
    const Layout layout(tensor);
    const Levels levels = LevelsOf(data, tensor.dtype, layout.FrameElements());
    Picture picture = {layout.width, layout.height, Bytes(layout.width * layout.height * kRgba, 255)};
    for (size_t y = 0; y < layout.height; ++y) {
        for (size_t x = 0; x < layout.width; ++x) {
            for (size_t colour = 0; colour < 3; ++colour) {
                const size_t index = layout.Index(y, x, layout.channels == 1 ? 0 : colour);
                picture.rgba[(y * layout.width + x) * kRgba + colour] =
                    levels.ToByte(tensor.dtype.read(data.data(), index));
            }
        }
    }
    return picture;
}
