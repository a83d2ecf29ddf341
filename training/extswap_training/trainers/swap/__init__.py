"""End-to-end swap training: the `swap`, `grow`, `finish` and `polish` stages."""
