"""Libraries import this to describe their operators for an export, and use it only during one."""
