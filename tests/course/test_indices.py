import doctest

from vplab_course import indices


def test_the_examples_of_the_indices():
    result = doctest.testmod(indices)
    assert result.attempted
    assert not result.failed
