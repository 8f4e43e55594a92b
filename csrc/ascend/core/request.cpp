// The request comes on stdin, as 64-bit numbers and texts with their lengths. The reply goes to stdout, as
// tab-separated lines and then the outputs' bytes.
#include <stdarg.h>
#include <unistd.h>

#include "internal.h"

namespace emulator {
namespace {

FILE* replies = nullptr;

// Before any constructor of the project runs, so that whatever it prints goes to stderr and not into the
// reply.
__attribute__((constructor(101))) void SetReplyApart() {
    replies = fdopen(dup(STDOUT_FILENO), "w");
    if (replies == nullptr || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) _exit(EXIT_FAILURE);
    setvbuf(stdout, nullptr, _IONBF, 0);
}

}  // namespace

void ReadBytes(void* data, size_t bytes) {
    if (fread(data, 1, bytes, stdin) != bytes) Fail("emulator", "the request is cut short");
}

int64_t ReadNumber() {
    int64_t number;
    ReadBytes(&number, sizeof(number));
    return number;
}

const char* ReadText() {
    const size_t length = ReadNumber();
    char* text = static_cast<char*>(Allocate(length + 1));
    ReadBytes(text, length);
    return text;
}

void Reply(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(replies, format, arguments);
    va_end(arguments);
    fflush(replies);
}

void ReplyBytes(const void* data, size_t bytes) {
    if (fwrite(data, 1, bytes, replies) != bytes || fflush(replies) != 0) {
        perror("the outputs cannot be written to the temporary folder");
        _exit(EXIT_FAILURE);
    }
}

void Print(const char* format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
}

}  // namespace emulator
