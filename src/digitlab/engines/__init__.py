"""The engines, which do the arithmetic of training and inference. protocol.py defines one."""
