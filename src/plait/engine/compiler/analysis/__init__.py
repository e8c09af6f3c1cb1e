"""What passes and lowering need to know about a program. Nothing here changes one."""
