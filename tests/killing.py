"""A program that is killed between two changes to files."""

import itertools
import os


class Killed(BaseException):
    pass


def die_after(patch, steps):
    """Let so many files be moved or removed, and no more: once dead, a program cleans nothing up."""
    count = itertools.count()

    def dying(real):
        def act(*paths, **options):
            if next(count) >= steps:
                raise Killed
            return real(*paths, **options)

        return act

    for name in ("replace", "unlink", "rmdir"):
        patch.setattr(os, name, dying(getattr(os, name)))
