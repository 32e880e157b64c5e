"""The package's exceptions."""


class Error(Exception):
    """Something is wrong with a script, its data or its cluster. The text is the diagnostic."""

    __module__ = "marlin"


class Failure(Exception):
    """A message and its advice, on their way to the driver, which ties them to a line of the script."""

    def __init__(self, message: str, advice: str | None = None) -> None:
        super().__init__(message, advice)

    def as_error(self) -> Error:
        message, advice = self.args
        return Error(f"{message}\n  help: {advice}" if advice else message)
