"""Files, the build cache, the C toolchain and templates: what every layer may use."""
