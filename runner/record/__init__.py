"""Recording a program's calls of CANN as case files. native/ is preloaded into it, and the rest runs around it."""
