"""A disk cache for compiled kernels that notices every edit and survives damage.

Numba's own cache misses edits to the files that a kernel calls into, and concurrent jobs can
cross the entries of its index. Here each entry is one checksummed file, named by a hash of all
the package's sources.
"""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_CHECKSUM_BYTES = 32

#: By the name that kernels call it, what makes a subroutine ready. An entry holds those it needs.
SUBROUTINE_LOADERS: dict[str, Callable[[], Any]] = {}


def digest_of_sources(folder: Path) -> str:
    """A hash of the name and text of every Python file below ``folder``."""
    digest = hashlib.sha256()
    for path in sorted(folder.glob("**/[!.]*.py")):
        digest.update(path.relative_to(folder).as_posix().encode() + path.read_bytes())
    return digest.hexdigest()


# Read now: after an upgrade, a process still running must not file its old code under new keys.
_SOURCES = digest_of_sources(Path(__file__).parents[1])


@cache
def _announce_compiling() -> None:
    print("unnormstat: compiling kernels; later runs will reuse them.", file=sys.stderr)


@cache
def _remove_outdated(folder: Path, sources: str) -> None:
    """The code of other sources will never be read again, and each version leaves megabytes."""
    for entry in folder.glob("*.nbc"):
        if not entry.stem.endswith(sources):
            entry.unlink(missing_ok=True)


class KernelCache(FunctionCache):
    """Stands in for numba's cache on one function."""

    def _entry(self, signature: Any, codegen: Any) -> Path:
        arguments = getattr(signature, "args", signature)
        setting = (arguments, codegen.magic_tuple(), numba.__version__, numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr(setting).encode()).hexdigest()[:16]
        return Path(self._cache_path) / f"{self._impl.filename_base}.{digest}.{_SOURCES[:16]}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = self._entry(sig, target_context.codegen()).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() == checksum:
                loaders, compiled = pickle.loads(payload)
                for load in loaders:
                    load()
                return self._impl.rebuild(target_context, compiled)
        except Exception:
            pass
        _announce_compiling()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        called = [function.name for function in data.library._final_module.functions]
        loaders = [SUBROUTINE_LOADERS[name] for name in called if name in SUBROUTINE_LOADERS]
        entry, payload = self._entry(sig, data.codegen), dumps((loaders, self._impl.reduce(data)))
        draft = entry.with_suffix(f".{uuid.uuid4().hex}.tmp")
        try:
            entry.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(entry)
            _remove_outdated(Path(self._cache_path), _SOURCES[:16])
        except OSError:
            pass  # a full or read-only disk costs only a recompilation


def attach_cache(dispatcher: Any) -> None:
    """Cache one of our own functions, unless that is switched off or nowhere is writable."""
    ours = dispatcher.py_func.__module__.startswith("unnormstat.")
    if ours and os.environ.get("UNNORMSTAT_NO_CACHE", "") in ("", "0"):
        with suppress(RuntimeError):  # numba found no writable folder
            dispatcher._cache = KernelCache(dispatcher.py_func)
