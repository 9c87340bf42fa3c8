"""The two-stream network as a model observer, whose layers and read-outs learn from the trials as they come.

One stream takes the stimulus. The other takes the second interval or, if there is none, the *usual stimulus*: a few
faint examples of every answer, whose features are averaged.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.system.memory import keep_freed_memory
from vplab_participants.journals.entries import ModelName

from vplab_model.networks.devices import upload
from vplab_model.networks.engines.fast import FastEngine
from vplab_model.networks.engines.still import StillEngine
from vplab_model.networks.network import Engine, PlainEngine, TwoStream, wants_fast_engine
from vplab_model.networks.pixels import FULL_CONTRAST, GREY, Region
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import Weights, keep_weights, load_backbone
from vplab_model.observers.observer import Decision, Observer, Observers, SingleObserver
from vplab_model.observers.settings import NetworkObserverSettings
from vplab_model.observers.viewing import CannotSee, Frames, Movie, View

_IMAGES_AT_ONCE = 48
_FAINT = 1 / 4  # the strength of the faint examples, whose evidence may grow only by `most_growth` a trial
_FAINT_EXAMPLES = 4
_USUAL_EXAMPLES = 2
_STEPS_PER_SLOPE = 5  # the gradient of the faint examples' evidence is computed again after this many steps
_RIDGE = 0.01  # the penalty of the ridge regression, as a share of the mean power of the examples' features


@dataclass(frozen=True)
class NetworkModel:
    """The `Model` of `--observer network`: the network's settings and its starting weights."""

    network: NetworkSettings
    settings: NetworkObserverSettings
    weights: Weights
    engine: str | None
    keeps_weights: bool
    source: ModelName = "network"
    most_together: int = 1
    gains: Mapping[str, float] = field(default_factory=dict)

    @property
    def pixels_per_degree(self) -> float:
        """The resolution at which its movies are drawn, unless a stimulus needs a finer one."""
        return self.network.pixels_per_degree

    def observers(self, views: Sequence[View], *, count: int, seed: int, device: str) -> SingleObserver:
        """Return an untrained observer, whose canvas holds every task's place."""
        return SingleObserver(NetworkObserver(self, views, seed, torch.device(device)))

    def keep(self, observers: Observers, folder: Path) -> None:
        """Store the trained layers, if the user asked for that."""
        if self.keeps_weights:
            keep_weights(network_of(observers), folder)


def network_of(observers: Observers) -> TwoStream:
    """Return the network inside the observer that a `NetworkModel` has made."""
    assert isinstance(observers, SingleObserver)
    assert isinstance(observers.observer, NetworkObserver)
    return observers.observer.network


class NetworkObserver(Observer):
    """One network as an observer. All tasks share its layers, and each has a read-out of its own.

    What a read-out learns is passed on to the read-outs of similar tasks.
    """

    def __init__(self, model: NetworkModel, views: Sequence[View], seed: int, device: torch.device) -> None:
        super().__init__(seed)
        keep_freed_memory()
        self.settings = model.settings
        self.averaging_rate = model.settings.averaging_rate
        self.pixels_per_degree = model.pixels_per_degree
        self.device = device
        places = np.array([view.place_deg for view in views] or [(0, 0)])
        self._middle_deg = (places.min(0) + places.max(0)) / 2
        largest_frame_px = max((view.grid.shape[0] for view in views), default=0)
        span_px = self.pixels_per_degree * np.ptp(places, axis=0).max() + largest_frame_px
        side_px = min(max(model.network.side_px, math.ceil(span_px) + 2), limits.IMAGE_SIDE_PX)
        settings = model.network.model_copy(update={"canvas_px": side_px})
        self.network = TwoStream(load_backbone(settings.backbone, model.weights, seed), settings)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        fast = settings.architecture.has_fast_engine and wants_fast_engine(model.engine, device)
        self.engine: Engine = FastEngine(self.network) if fast else PlainEngine(self.network)
        self.layers = [parameter for parameter in self.network.layers.parameters() if parameter.requires_grad]
        self.readouts: dict[View, _Readout] = {}
        self._trial_engine: Engine | StillEngine | None = None

    @property
    def trial_engine(self) -> Engine | StillEngine:
        """The engine for single trials. It is a new object whenever the weights have changed."""
        if self._trial_engine is None and isinstance(self.engine, FastEngine):
            is_read = torch.stack([readout.reads_channel for readout in self.readouts.values()]).any(0)
            self._trial_engine = StillEngine(self.network, read=is_read.nonzero()[:, 0])
        if self._trial_engine is None:
            self._trial_engine = PlainEngine(self.network)
        return self._trial_engine

    def window(self, view: View, side: int) -> Region:
        """Return where on the canvas a task's frames lie."""
        x, y = self.pixels_per_degree * (view.place_deg - self._middle_deg)
        canvas = self.network.side_px
        top = round((canvas - side) / 2 - y)
        left = round((canvas - side) / 2 + x)
        if min(top, left) < 0 or max(top, left) + side > canvas:
            raise CannotSee(f"it does not fit a canvas of {canvas} px")
        return (top, top + side), (left, left + side)

    def instruct(self, view: View) -> None:
        """Fit a read-out to the examples."""
        if view.moves:
            raise CannotSee("it sees one still frame of each interval, and the stimulus moves")
        if view.level_is_time:
            raise CannotSee("it has no sense of duration")
        self.readouts[view] = _Readout(self, view)
        self._trial_engine = None

    def evidence(self, view: View, movie: Movie) -> Array:
        """Return the read-out of the difference between the two streams' features."""
        return self.readouts[view].evidence(movie.stills)

    def learn(self, view: View, decision: Decision) -> None:
        """Keep a trial that had feedback, and take a step once its task has a full batch."""
        if decision.feedback is None:
            return
        readout = self.readouts[view]
        readout.waiting.append(_Trial(decision.movie.stills, _errors(decision) / decision.gain))
        if len(readout.waiting) < self.settings.batch_trials:
            return
        readout_change, *layer_changes = readout.step()
        with torch.no_grad():
            for layer, change in zip(self.layers, layer_changes, strict=True):
                layer.add_(change)
            for other in self.readouts.values():
                if share := readout.likeness(other):
                    other.weights.add_(readout_change, alpha=share)
        self._trial_engine = None


def _errors(decision: Decision) -> Array:
    """Return each choice's error: its probability given the feedback, minus its probability before the feedback."""
    believed = special.softmax(decision.evidence / math.sqrt(2))
    is_chosen = np.arange(len(believed)) == decision.choice
    may_be_right = is_chosen if decision.feedback == "right" else ~is_chosen
    return np.asarray(special.softmax(np.where(may_be_right, decision.evidence / math.sqrt(2), -np.inf)) - believed)


def _blank_margin(frames: Frames) -> int:
    """Count the pixels at a frame's edge that stay under 1/200 of its peak, such as a Gabor's tails."""
    peaks = np.abs(frames.reshape(-1, *frames.shape[-2:])).max(axis=0)
    drawn = np.flatnonzero(np.maximum(peaks.max(axis=0), peaks.max(axis=1)) >= peaks.max() / 200)
    return int(min(drawn[0], len(peaks) - 1 - drawn[-1]))


class _Trial(NamedTuple):
    """A trial that had feedback, and waits for the next step of learning."""

    stills: Frames
    errors: Array
    """Each choice's error, divided by the gain so that it is in the read-out's own unit."""


class _Readout:
    """The linear read-out that answers one question. Its `weights`, shaped (choices, features), start with norm 1."""

    def __init__(self, observer: NetworkObserver, view: View) -> None:
        self._observer = observer
        self.view = view
        examples = list(view.examples())
        stills = np.array([[movie.stills for movie in example.movies] for example in examples])
        strengths = np.array([example.strength for example in examples])
        margin = _blank_margin(stills)
        self._seen = slice(margin, stills.shape[-1] - margin)
        self._window = observer.window(view, stills.shape[-1] - 2 * margin)
        self._faint = stills[np.abs(np.log(strengths / _FAINT)).argsort(kind="stable")[:_FAINT_EXAMPLES]]
        self._usual: tuple[Engine | StillEngine, Tensor] | None = None
        """The mean features of the usual stimulus, with the engine that gave them. A new engine makes them stale."""
        self.first_weights = self._fitted(stills, strengths)
        self.weights = self.first_weights.clone().requires_grad_()
        self.waiting: list[_Trial] = []
        self._leverage = self._measured_leverage(stills[:_FAINT_EXAMPLES, 0])
        self._steps = 0
        self._signal = 0.0
        self._slopes: Sequence[Tensor] = ()

    @property
    def reads_channel(self) -> Tensor:
        """Whether each channel of the last layer has a weight. Most never respond, and so have none."""
        by_channel = self.weights.detach().reshape(-1, *self._observer.network.readout.shape[1:])
        is_read: Tensor = by_channel.transpose(0, 1).flatten(1).any(1)
        return is_read

    def likeness(self, other: "_Readout") -> float:
        """Return the share of a change to this read-out that is also added to another."""
        if other.view.judgement != self.view.judgement or other.weights.shape != self.weights.shape:
            return 0
        if self._observer.settings.sharing == "all":
            return 1
        return max(float((self.first_weights * other.first_weights).sum()), 0)

    def _features(self, stills: Frames, engine: Engine | StillEngine | None = None) -> Tensor:
        """Return the features of trials shaped (..., intervals, rows, columns), as (..., features).

        If there are several intervals, each but the last has the mean of the others subtracted. A task of yes or no,
        such as same or different, drops the sign of that difference.
        """
        engine = engine or self._observer.engine
        stills = stills[..., self._seen, self._seen]
        grey = (GREY + FULL_CONTRAST * stills.reshape(-1, 1, *stills.shape[-2:])).clip(0, 255)
        parts = torch.split(upload(grey, self._observer.device), _IMAGES_AT_ONCE)
        features: Tensor = torch.cat([engine.features(part, self._window) for part in parts])
        features = features.reshape(*stills.shape[:-2], -1)
        if (count := stills.shape[-3]) > 1:
            features = (features[..., :-1, :] - features.mean(-2, keepdim=True)) * (count / (count - 1))
            features = features if self.view.task_question.signal is None else features.abs()
        return features.flatten(-2)

    @torch.no_grad()
    def _fitted(self, stills: Frames, strengths: Array) -> Tensor:
        """Return the first weights: a ridge regression of the examples' answers, times strength, on their features."""
        features = self._features(stills).cpu().double().flatten(0, 1)
        n_choices = stills.shape[1]
        targets = torch.from_numpy(np.kron(strengths[:, None], np.eye(n_choices) - 1 / n_choices))
        centred = features - features.mean(0)
        products = centred @ centred.T
        if not products.trace() > 0:
            raise CannotSee("its last layer does not respond to the stimulus")
        ridge = _RIDGE * products.diagonal().mean() * torch.eye(len(products))
        weights: Tensor = torch.linalg.solve(products + ridge, targets).T @ centred
        weights = weights / weights.norm()
        return weights.float().to(self._observer.device)

    @property
    def _usual_stills(self) -> Frames:
        """The images of the usual stimulus. There are none if each trial has a second interval of its own."""
        usual: Frames = self._faint[:_USUAL_EXAMPLES].reshape(-1, *self._faint.shape[2:])
        return usual if usual.shape[1] == 1 else usual[:0]

    def _differences(self, trials: Frames) -> Tensor:
        """Return the first stream's features minus the second stream's, for each trial."""
        features = self._features(np.concatenate([trials, self._usual_stills]))
        return features[: len(trials)] - features[len(trials) :].mean(0) if len(features) > len(trials) else features

    def _measured_leverage(self, trials: Frames) -> float:
        """Return how much more a step of the layers moves the evidence than a step of the read-out at the same rate.

        This is the ratio of the squared gradients of the evidence with respect to each.
        """
        by_readout = by_layers = 0.0
        for trial in trials if self._observer.layers else ():
            (difference,) = self._differences(trial[None])
            gradients = torch.autograd.grad(difference @ self.first_weights[0], self._observer.layers)
            by_readout += float(difference.detach().square().sum())
            by_layers += 2 * float(sum(gradient.square().sum() for gradient in gradients))
        return by_layers / by_readout if by_readout else 0

    @torch.no_grad()
    def evidence(self, stills: Frames) -> Array:
        """Return each choice's evidence for one trial's images of contrast, shaped (intervals, rows, columns)."""
        engine = self._observer.trial_engine
        features = self._features(stills, engine)
        if len(self._usual_stills):
            if self._usual is None or self._usual[0] is not engine:
                self._usual = engine, self._features(self._usual_stills, engine).mean(0)
            features = features - self._usual[1]
        return (self.weights @ features).cpu().double().numpy()

    def _replayed(self) -> list[_Trial]:
        """Sample the waiting trials in proportion to their errors, and weight the sample so that it stands for all."""
        waiting, self.waiting = self.waiting, []
        count = self._observer.settings.replayed_trials
        sizes = np.array([np.abs(trial.errors).sum() for trial in waiting]) + 1e-30
        if count >= len(waiting):
            return waiting
        spacing = sizes.sum() / count
        drawn = np.searchsorted(sizes.cumsum(), spacing * (np.arange(count) + self._observer.rng.random()))
        indices, times = np.unique(drawn.clip(max=len(waiting) - 1), return_counts=True)
        return [
            waiting[index]._replace(errors=waiting[index].errors * times_drawn * spacing / sizes[index])
            for index, times_drawn in zip(indices.tolist(), times.tolist(), strict=True)
        ]

    def step(self) -> list[Tensor]:
        """Return one step of gradient descent on the waiting trials' logistic loss, for the read-out and the layers.

        The step is normalised by the power of the features. It is shortened if, to first order, it would strengthen the
        evidence for the faint examples by more than `most_growth` a trial.
        """
        observer, settings = self._observer, self._observer.settings
        parameters = [self.weights, *observer.layers]
        allowed_growth = settings.most_growth * len(self.waiting)
        trials = self._replayed()
        differences = self._differences(np.array([trial.stills for trial in trials]))
        errors = upload(np.array([trial.errors for trial in trials], dtype=np.float32), observer.device)
        gradients = torch.autograd.grad((errors * (differences @ self.weights.T)).sum(), parameters)
        power = float(differences.detach().square().sum(1).mean())
        rate = settings.learning_rate / math.sqrt(2) / power if power else 0
        layer_rate = rate * (1 - settings.readout_share) / self._leverage if self._leverage else 0
        rates = [rate * settings.readout_share] + [layer_rate] * len(observer.layers)
        if self._steps % _STEPS_PER_SLOPE == 0:
            evidence = (self._features(self._faint) @ self.weights.T).mean(0)
            signal = (evidence - evidence.mean(0)).trace()
            self._signal, self._slopes = abs(float(signal.detach())), torch.autograd.grad(signal, parameters)
        self._steps += 1
        by_parameter = zip(rates, self._slopes, gradients, strict=True)
        growth = float(sum(own_rate * (slope * gradient).sum() for own_rate, slope, gradient in by_parameter))
        shortening = allowed_growth * self._signal / growth if growth > allowed_growth * self._signal else 1
        return [gradient.mul_(own_rate * shortening) for own_rate, gradient in zip(rates, gradients, strict=True)]
