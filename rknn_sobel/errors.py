"""The errors raised on purpose. Each message is one line that names the cause and the fix."""


class Error(Exception):
    """Base of all errors raised on purpose."""

    exit_code = 1


class BuildError(Error):
    """A compiler, a linker or the converter failed."""


class ToolMissingError(Error):
    """A program, library or device that the job needs is not on this machine."""


class RunError(Error):
    """A runtime, a kernel or a callback failed."""


class InputError(Error, ValueError):
    """A file, an array or an argument is not what it must be."""

    exit_code = 2


class SpecError(InputError):
    """A spec cannot be loaded, or does not do what its signature says."""


class UnsupportedError(SpecError):
    """A valid spec uses something that the chosen backend cannot compile."""


class MismatchError(UnsupportedError):
    """The code that was built for a spec does not compute what its function does."""
