"""Ascend C: the operator project for a spec, the emulator that runs it, and the HarmonyOS app."""
