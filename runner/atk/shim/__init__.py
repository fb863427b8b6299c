"""What executors import from `atk` and `torch_npu`. It goes by those names only in the executor process."""
