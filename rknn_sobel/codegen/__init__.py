"""What the writers of C-like text share: one printer, a table for each dialect, and one name allocator."""
