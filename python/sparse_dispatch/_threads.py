"""Lets threadpoolctl see and limit our threads, and has a fork wait for their locks."""

import os
from contextlib import suppress

from . import _native

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork,
        after_in_child=_native.after_fork,
    )

# It is not required, and its releases before 3.2 take no other library's controller.
with suppress(ImportError):
    from threadpoolctl import LibController, register

    class _Controller(LibController):
        user_api = internal_api = "sparse_dispatch"
        filename_prefixes = (os.path.basename(_native.__file__).lower(),)
        # Other packages have a module of the same name.
        check_symbols = ("sparse_dispatch_marker",)

        def get_num_threads(self) -> int:
            return _native.thread_limit()

        def set_num_threads(self, num_threads: int) -> None:
            _native.set_thread_limit(num_threads)

        def get_version(self) -> str:
            return _native.__version__

    register(_Controller)
