"""The CSV case files of TTK, the test kit in CANN's ops-test-kit."""
