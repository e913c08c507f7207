"""Worker processes, which keep a kernel's code away from the judge."""
