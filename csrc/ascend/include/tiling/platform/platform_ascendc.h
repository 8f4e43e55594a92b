// What host code can ask about the chip.
#pragma once

#include "emulator/context.h"

namespace fe {

class PlatFormInfos {
public:
    uint32_t arch = 0;
    uint32_t cores = 0;
    uint32_t ubBytes = 0;
    uint32_t systemWorkspaceBytes = 0;
};

}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { UB };
enum class SocVersion { ASCEND910B = 2201, ASCEND310B = 3002, KIRINX90 = 3003, KIRIN9030 = 3113 };

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos* info) : info_(info) {}
    uint32_t GetCoreNum() const { return info_->cores; }
    uint32_t GetCoreNumAiv() const { return info_->cores; }
    uint32_t GetLibApiWorkSpaceSize() const { return info_->systemWorkspaceBytes; }
    void GetCoreMemSize(CoreMemType, uint64_t& bytes) const { bytes = info_->ubBytes; }
    SocVersion GetSocVersion() const { return static_cast<SocVersion>(info_->arch); }

private:
    fe::PlatFormInfos* info_;
};

}  // namespace platform_ascendc
