"""The examples in the docstrings of `vplab.stats`, which the manual shows too."""

import doctest
import inspect

import pytest

from vplab import stats

FUNCTIONS = [name for name in stats.__all__ if inspect.isfunction(getattr(stats, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_an_example_that_runs_on_its_own(name):
    docstring = inspect.getdoc(getattr(stats, name))
    example = doctest.DocTestParser().get_doctest(docstring, globs={}, name=name, filename=None, lineno=None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0
