"""Blocks that complain if they are never entered, because the code after a forgotten `with` runs unasked."""

import warnings
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class MustBeUsed:
    def __init__(self, complaint: str) -> None:
        self._complaint: str | None = complaint

    def _note_use(self) -> None:
        self._complaint = None

    def __del__(self) -> None:
        if self._complaint:
            warnings.warn(self._complaint, RuntimeWarning, stacklevel=2)


def _never_entered(name: str, keyword: str) -> str:
    return f"run.action({name!r}) was never entered, so nothing was asked. Write `{keyword} run.action(...):`."


class Block(MustBeUsed, Generic[T]):
    def __init__(self, name: str, inner: AbstractContextManager[T]) -> None:
        super().__init__(_never_entered(name, "with"))
        self._inner = inner

    def __enter__(self) -> T:
        self._note_use()
        return self._inner.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._inner.__exit__(*exception)


class AsyncBlock(MustBeUsed, Generic[T]):
    def __init__(self, name: str, inner: AbstractAsyncContextManager[T]) -> None:
        super().__init__(_never_entered(name, "async with"))
        self._inner = inner

    async def __aenter__(self) -> T:
        self._note_use()
        return await self._inner.__aenter__()

    async def __aexit__(self, *exception: Any) -> None:
        await self._inner.__aexit__(*exception)
