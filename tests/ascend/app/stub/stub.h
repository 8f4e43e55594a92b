// What the stub's parts share.
#pragma once

#include <string>
#include <vector>

inline std::vector<std::string> calls;  // since the last command
inline size_t failingCall = 0;          // counted from 1; 0 for none
inline int liveHandles = 0;
inline bool hasNpu = true;

// Records a call, and tells whether it is the one to fail.
inline bool Fails(const char* call) {
    calls.push_back(call);
    return calls.size() == failingCall;
}

std::string ReadFile(const std::string& path);
void WriteFile(const std::string& path, const std::string& data);
