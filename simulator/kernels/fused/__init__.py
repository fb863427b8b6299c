"""The fused operators of LLM serving."""
