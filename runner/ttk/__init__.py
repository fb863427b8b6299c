"""The process in which the plug-ins of a TTK suite run, and the golden that they give."""
