"""Kinds of setting that both the `training` and the `run` section declare."""

from functools import partial

from stemsmith.utils.fields import setting

unexported = partial(setting, export="never")
"""Declares a setting that no export holds, as MSST lacks it and a later fine-tune does not need it."""
start_setting = partial(unexported, resume="ignored")
"""Declares one of those that only a new run reads."""
