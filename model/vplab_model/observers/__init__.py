"""Model observers: models that see the stimuli, learn from feedback, and take the same course as people.

`viewing.py` draws what a model is shown, and `observer.py` defines what a model must provide. The built-in models are
in `reweighting.py` and `network.py`. `scaling.py` instructs a model and sets its sensitivity. `course.py` then takes
one observer through a course, and `batch.py` many at once.
"""
