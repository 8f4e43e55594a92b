// The part of HiLog that the app uses.
#pragma once

enum LogType { LOG_APP };
enum LogLevel { LOG_ERROR = 6 };

extern "C" int OH_LOG_Print(LogType, LogLevel, unsigned domain, const char* tag, const char* format, ...);
