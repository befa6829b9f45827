"""A step's memory: fitting it to the device, and knowing it beforehand."""
