"""Errors, named for what the caller must do about them."""


class Stop(Exception):
    """Only a person can mend this. `problem` says what is wrong, and `remedy` what to do."""

    def __init__(self, problem: str = "", remedy: str | None = None) -> None:
        super().__init__(f"{problem}; {remedy}" if remedy else problem)
        self.problem, self.remedy = problem, remedy


class BadUsage(Stop):
    """A setting or an argument is wrong. Commands exit with status 2."""


class Retry(Exception):
    """A server is away or busy. Nothing was lost; the same work may succeed later."""


class Reject(Exception):
    """This one record is of no use, and becomes a dead letter."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class Rewind(Exception):
    """The job's position differs from the stored one. Read the stored one, and go on from it."""
