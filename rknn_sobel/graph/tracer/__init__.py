"""Running a spec on stand-ins for its arrays, to record what it computes."""
