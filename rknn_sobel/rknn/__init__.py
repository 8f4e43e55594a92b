"""Everything that speaks to Rockchip's stack. Import from the modules: a board loads only what it needs."""
