"""opconform: reference and conformance tests for Ascend NPU operators."""
