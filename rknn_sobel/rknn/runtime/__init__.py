"""librknnrt in this process, through cffi: sessions, registering ops, and callbacks in Python."""
