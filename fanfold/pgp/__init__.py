"""OpenPGP for file rows, by GnuPG."""
