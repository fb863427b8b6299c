"""From a failure in a run to the smallest case that shows it, and to a bug report."""
