"""The device process: the only place where CANN is loaded. For aclnn it imports nothing but the standard library."""
