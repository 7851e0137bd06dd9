"""The format on disk: parts, ledgers, the manifest, and reading and verifying them."""
