"""The two-stream network as an observer: it has decision noise, and its layers learn from the trials as they come.

One stream takes the stimulus. The other takes the second interval or, if there is none, the usual stimulus.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from vplab_core import limits
from vplab_core.arrays import Array
from vplab_core.errors import UserError
from vplab_course.trial import Feedback
from vplab_participants.journals.entries import Model
from vplab_stimuli.geometry import Point

from vplab_model.networks.devices import upload
from vplab_model.networks.engines.fast import FastEngine
from vplab_model.networks.engines.still import StillEngine
from vplab_model.networks.network import Engine, PlainEngine, TwoStream, wants_fast_engine
from vplab_model.networks.pixels import FULL_CONTRAST, GREY, Region
from vplab_model.networks.settings import NetworkSettings
from vplab_model.networks.weights import Weights, keep_weights, load_backbone
from vplab_model.observers.briefing import Briefing, CannotSee, Frames, Observer, View
from vplab_model.observers.settings import NetworkObserverSettings

_AT_ONCE = 48  # images
_REFERENCES = 4  # draws of the usual stimulus, and pairs of faint examples
_FAINT = 1 / 4  # the strength of the examples on which the growth of the evidence is limited
_RIDGE = 0.01  # of the examples' mean power
_GRADIENT_SAMPLES = 4


@dataclass(frozen=True)
class NetworkTheory:
    """The network's settings and weights."""

    network: NetworkSettings
    settings: NetworkObserverSettings
    weights: Weights
    engine: str | None
    keeps_weights: bool
    source: Model = "network"

    @property
    def pixels_per_degree(self) -> float:
        """How finely it sees, unless a stimulus needs more."""
        return self.network.pixels_per_degree

    def observer(self, views: list[View], seed: int, device: str) -> "NetworkObserver":
        """Return an untrained observer, whose canvas holds every task's place."""
        return NetworkObserver(self, views, seed, torch.device(device))

    def keep(self, observer: Observer, folder: Path) -> None:
        """Store the trained layers, if that is wanted."""
        if self.keeps_weights and isinstance(observer, NetworkObserver):
            keep_weights(observer.network, folder)


class NetworkObserver:
    """One observer. Its layers serve all tasks, and it has a read-out for each judged field."""

    def __init__(self, theory: NetworkTheory, views: Sequence[View], seed: int, device: torch.device) -> None:
        self.settings = theory.settings
        self.device = device
        self._pixels_per_degree = theory.pixels_per_degree
        places = np.array([view.task.variants[0].position_deg for view in views] or [(0, 0)])
        self._middle_deg = (places.min(0) + places.max(0)) / 2
        largest_frame_px = max((view.grid.shape[0] for view in views), default=0)
        span_px = self._pixels_per_degree * np.ptp(places, axis=0).max() + largest_frame_px
        side_px = min(max(theory.network.side_px, math.ceil(span_px) + 2), limits.IMAGE_SIDE_PX)
        settings = theory.network.model_copy(update={"canvas_px": side_px})
        self.network = TwoStream(load_backbone(settings.backbone, theory.weights, seed), settings)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        fast = settings.architecture.has_fast_engine and wants_fast_engine(theory.engine, device)
        self.engine: Engine = FastEngine(self.network) if fast else PlainEngine(self.network)
        self.layers = [parameter for parameter in self.network.layers.parameters() if parameter.requires_grad]
        self._readouts: dict[str, Tensor] = {}
        self._looking: Engine | StillEngine | None = None

    @property
    def looking(self) -> Engine | StillEngine:
        """The engine for single trials. It is a new object whenever the weights have changed."""
        if self._looking is None:
            fast = isinstance(self.engine, FastEngine)
            self._looking = StillEngine(self.network) if fast else PlainEngine(self.network)
        return self._looking

    def step(
        self, loss: Tensor, readout: Tensor, *, readout_rate: float, layer_rate: float, signal: Tensor, most: float
    ) -> None:
        """Take one step of gradient descent, shortened if it would strengthen a signal too fast.

        Parameters
        ----------
        loss
            A scalar that depends on `readout` and on the layers.
        readout_rate, layer_rate
            The rates of learning of the two.
        signal, most
            Another such scalar, and the share by which it may grow, to first order.
        """
        parameters = [readout, *self.layers]
        by_readout, *by_layers = torch.autograd.grad(loss, parameters)
        changes = [-readout_rate * by_readout, *(-layer_rate * gradient for gradient in by_layers)]
        slopes = torch.autograd.grad(signal, parameters)
        growth = float(sum((slope * change).sum() for slope, change in zip(slopes, changes, strict=True)))
        allowed = most * abs(float(signal.detach()))
        shortening = allowed / growth if growth > allowed else 1
        with torch.no_grad():
            for parameter, change in zip(parameters, changes, strict=True):
                parameter.add_(change, alpha=shortening)
        self._looking = None

    def readout(self, judge: str) -> Tensor:
        """Return what learning has added to a field's read-out."""
        return self._readouts.setdefault(judge, torch.zeros_like(self.network.readout, requires_grad=True))

    def window(self, place_deg: Point, side: int) -> Region:
        """Return where on the canvas a task's frames lie."""
        x, y = self._pixels_per_degree * (place_deg - self._middle_deg)
        canvas = self.network.side_px
        top = round((canvas - side) / 2 - y)
        left = round((canvas - side) / 2 + x)
        if min(top, left) < 0 or max(top, left) + side > canvas:
            raise CannotSee(f"it does not fit a canvas of {canvas} px")
        return (top, top + side), (left, left + side)

    def brief(self, briefing: Briefing) -> "NetworkSkill":
        """Take a task's instructions."""
        return NetworkSkill(self, briefing)


def _blank_margin(briefing: Briefing) -> int:
    """Count the pixels at a frame's edge that stay under 1/200 of its peak, such as a Gabor's tails."""
    frames = np.concatenate([each.reshape(-1, *each.shape[-2:]) for each in (briefing.examples, briefing.usual)])
    peaks = np.abs(frames).max(axis=0)
    drawn = np.flatnonzero(np.maximum(peaks.max(axis=0), peaks.max(axis=1)) >= peaks.max() / 200)
    return int(min(drawn[0], len(peaks) - 1 - drawn[-1]))


def _variants_in_turn(frames: Frames) -> Frames:
    """Merge the axes of (variants, draws, ...), so that the first few frames cover the variants."""
    by_draw = frames.swapaxes(0, 1)
    return by_draw.reshape(-1, *by_draw.shape[2:])


class _Trial(NamedTuple):
    frames: Frames
    more: bool
    """Its answer: first the observer's own, and after feedback the right one."""


class _UsualFeatures(NamedTuple):
    """The mean features of the usual stimulus. They hold as long as the engine that gave them."""

    engine: Engine | StillEngine
    mean: Tensor


class NetworkSkill:
    """How the network does one task: it reads out the difference between its streams, and learns in batches."""

    def __init__(self, observer: NetworkObserver, briefing: Briefing) -> None:
        self.gain = 1.0
        self.noise_sd = 1.0
        self._observer = observer
        self._intervals = briefing.intervals
        side = briefing.usual.shape[-1]
        margin = _blank_margin(briefing)
        self._seen = slice(margin, side - margin)
        self._window = observer.window(briefing.place_deg, side - 2 * margin)
        self._usual = _variants_in_turn(briefing.usual)[: max(_REFERENCES, len(briefing.usual))]
        self._usual_features: _UsualFeatures | None = None
        self._faint_examples = _variants_in_turn(briefing.examples[:, briefing.strengths == _FAINT])[:_REFERENCES]
        self._learnt = observer.readout(briefing.judge)
        self._first_readout = self._fit_readout(briefing)
        self._leverage = self._measure_leverage(briefing)
        self._criterion = 0.0
        self._last: _Trial | None = None
        self._waiting: list[_Trial] = []

    def _features(self, frames: Frames, engine: Engine | StillEngine | None = None) -> Tensor:
        """Return what the read-out reads in contrasts shaped (..., rows, columns), as (..., features)."""
        engine = engine or self._observer.engine
        frames = frames[..., self._seen, self._seen]
        grey = (GREY + FULL_CONTRAST * frames.reshape(-1, 1, *frames.shape[-2:])).clip(0, 255)
        parts = torch.split(upload(grey, self._observer.device), _AT_ONCE)
        features = torch.cat([engine.features(part, self._window) for part in parts])
        return features.reshape(*frames.shape[:-2], -1)

    @torch.no_grad()
    def _fit_readout(self, briefing: Briefing) -> Tensor:
        """Return the ridge regression of the examples' strengths, with their signs, on their features."""
        features = self._features(briefing.examples).cpu().double()
        wanted = torch.from_numpy(briefing.strengths[:, None] * [1, -1]).expand(features.shape[:3]).flatten()
        centred = (features - features.mean((0, 1, 2))).flatten(0, 2)
        products = centred @ centred.T
        if not products.trace() > 0:
            raise CannotSee("its last layer does not respond to the stimulus")
        ridge = _RIDGE * products.diagonal().mean() * torch.eye(len(products))
        readout: Tensor = centred.T @ torch.linalg.solve(products + ridge, wanted)
        return readout.float().to(self._observer.device)

    def _differences(self, trials: Frames) -> Tensor:
        """Return the first stream's features less the second's."""
        if self._intervals == 2:
            features = self._features(trials)
            return features[:, 0] - features[:, 1]
        features = self._features(np.concatenate([trials[:, 0], self._usual]))
        return features[: len(trials)] - features[len(trials) :].mean(0)

    def _measure_leverage(self, briefing: Briefing) -> float:
        """Return the squared gradient of a trial's evidence by the layers, over that by the read-out."""
        by_readout = by_layers = 0.0
        for index in range(_GRADIENT_SAMPLES):
            variant = index % len(briefing.usual)
            trial = np.stack([briefing.examples[variant, index, 0], briefing.usual[variant, index + _GRADIENT_SAMPLES]])
            difference = self._differences(trial[None, : self._intervals])[0]
            by_readout += float(difference.detach().square().sum())
            if layers := self._observer.layers:
                gradients = torch.autograd.grad(difference @ self._first_readout, layers)
                by_layers += float(sum(gradient.square().sum() for gradient in gradients))
        return by_layers / by_readout if by_readout else 0

    @torch.no_grad()
    def evidence(self, trials: Frames) -> Array:
        """Return the first read-out of each of (trials, intervals, rows, columns), with no gain or noise."""
        return (self._differences(trials) @ self._first_readout).cpu().double().numpy()

    def _readout(self) -> Tensor:
        return self.gain * self._first_readout + self._learnt.flatten()

    def _mean_usual(self, engine: Engine | StillEngine) -> Tensor:
        if self._usual_features is None or self._usual_features.engine is not engine:
            self._usual_features = _UsualFeatures(engine, self._features(self._usual, engine).mean(0))
        return self._usual_features.mean

    @torch.no_grad()
    def answer(self, frames: Frames, rng: np.random.Generator) -> bool:
        """Tell whether the answer to contrasts shaped (intervals, rows, columns) is "more".

        The evidence is the read-out of the streams' difference, less its running mean, plus noise of SD 1.
        """
        engine = self._observer.looking
        features = self._features(frames, engine)
        second_stream = features[1] if len(features) > 1 else self._mean_usual(engine)
        evidence = float((features[0] - second_stream) @ self._readout()) - self._criterion
        if not math.isfinite(evidence):
            raise UserError("The network diverged. Lower models.network.learning_rate.")
        self._criterion += self._observer.settings.averaging_rate * evidence
        self._last = _Trial(frames, more=evidence + rng.normal(0, self.noise_sd) > 0)
        return self._last.more

    def learn(self, feedback: Feedback | None) -> None:
        """Keep the last trial if it had feedback, and learn once a batch is full."""
        if feedback is None or self._last is None:
            return
        frames, said_more = self._last
        self._waiting.append(_Trial(frames, more=said_more if feedback == "right" else not said_more))
        if len(self._waiting) >= self._observer.settings.batch_trials:
            self._update(self._waiting)
            self._waiting = []

    def _update(self, trials: Sequence[_Trial]) -> None:
        """Learn from the logistic loss of a batch. The step is normalised by the power of its features."""
        observer = self._observer
        settings = observer.settings
        differences = self._differences(np.array([trial.frames for trial in trials]))
        wanted = upload(np.array([trial.more for trial in trials], dtype=np.float32), observer.device)
        evidence = differences @ self._readout() - self._criterion
        loss = functional.binary_cross_entropy_with_logits(evidence, wanted)
        power = float(differences.detach().square().sum(1).mean())
        if power == 0:
            return
        rate = settings.learning_rate * len(trials) / power
        layer_rate = rate * (1 - settings.readout_share) / (self.gain**2 * self._leverage) if self._leverage else 0
        faint_more, faint_less = (self._features(self._faint_examples) @ self._readout()).mean(0)
        observer.step(
            loss,
            self._learnt,
            readout_rate=rate * settings.readout_share,
            layer_rate=layer_rate,
            signal=faint_more - faint_less,
            most=settings.most_growth * len(trials),
        )
