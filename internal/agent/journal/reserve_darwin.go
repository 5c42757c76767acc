package journal

// reserve does nothing: APFS copies on write, so blocks set aside promise nothing.
func reserve(uintptr, int64, int64) {}
