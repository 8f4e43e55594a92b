"""Everything that speaks to Rockchip's stack. Import from the modules: a board loads only what it needs.

Imports point one way: ``converter → board, runtime → plugin, standin →`` the modules in this folder.
"""
