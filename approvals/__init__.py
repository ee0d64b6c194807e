"""A finite budget for every AI-agent run, with a person asked only about the exceptions."""

# The client is loaded on first use, and `typing` not at all: Claude Code's hook starts twice for each tool call.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from approvals.client.public import *  # noqa: F403
else:

    def __getattr__(name):
        from approvals.client import public

        if name != "__all__" and name not in public.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = value = getattr(public, name)
        return value

    def __dir__():
        return sorted({*globals(), *__getattr__("__all__")})
