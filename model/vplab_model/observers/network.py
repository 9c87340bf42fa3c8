"""The two-stream network as an observer: it has decision noise, and its layers learn from the trials as they come.

One stream takes the stimulus. The other takes the second interval or, if there is none, the usual stimulus.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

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

from vplab_model.devices import upload
from vplab_model.learning.engines.fast import FastEngine
from vplab_model.learning.engines.still import StillEngine
from vplab_model.learning.images import FULL_CONTRAST, GREY, Region
from vplab_model.learning.network import Engine, PlainEngine, TwoStream
from vplab_model.learning.settings import NetworkSettings
from vplab_model.learning.weights import Weights, keep_weights, load_backbone
from vplab_model.observers.briefing import Briefing, CannotSee, Frames, Observer, View
from vplab_model.observers.settings import NetworkObserverSettings

_AT_ONCE = 48
_REFERENCES = 4
_FAINT = 1 / 4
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
        self.settings, self.device, self._scale = theory.settings, device, theory.pixels_per_degree
        places = np.array([view.task.variants[0].position_deg for view in views] or [(0, 0)])
        self._middle = (places.min(0) + places.max(0)) / 2
        span = self._scale * np.ptp(places, axis=0).max() + max((view.grid.shape[0] for view in views), default=0)
        side_px = min(max(theory.network.side_px, math.ceil(span) + 2), limits.IMAGE_SIDE_PX)
        settings = theory.network.model_copy(update={"canvas_px": side_px})
        self.network = TwoStream(load_backbone(settings.backbone, theory.weights, seed), settings)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        fast = settings.architecture.has_fast_engine and (theory.engine or device.type) in ("fast", "cpu")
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

    def step(self, loss: Tensor, signal: Tensor, readout: Tensor, *, rates: tuple[float, float], most: float) -> None:
        """Step down a loss, at the read-out's and the layers' rates. `signal` grows by at most the share `most`."""
        parameters = [readout, *self.layers]
        by_readout, *by_layers = torch.autograd.grad(loss, parameters)
        changes = [-rates[0] * by_readout, *(-rates[1] * gradient for gradient in by_layers)]
        effects = zip(torch.autograd.grad(signal, parameters), changes, strict=True)
        growth, allowed = float(sum((by * change).sum() for by, change in effects)), most * abs(float(signal.detach()))
        with torch.no_grad():
            for parameter, change in zip(parameters, changes, strict=True):
                parameter.add_(change, alpha=allowed / growth if growth > allowed else 1)
        self._looking = None

    def readout(self, judge: str) -> Tensor:
        """Return what learning has added to a field's read-out."""
        return self._readouts.setdefault(judge, torch.zeros_like(self.network.readout, requires_grad=True))

    def window(self, place_deg: Point, side: int) -> Region:
        """Return where on the canvas a task's frames lie."""
        (x, y), canvas = self._scale * (place_deg - self._middle), self.network.side_px
        top, left = round((canvas - side) / 2 - y), round((canvas - side) / 2 + x)
        if min(top, left) < 0 or max(top, left) + side > canvas:
            raise CannotSee(f"it does not fit a canvas of {canvas} px")
        return (top, top + side), (left, left + side)

    def brief(self, briefing: Briefing) -> "_Skill":
        """Take a task's instructions."""
        return _Skill(self, briefing)


def _blank_margin(briefing: Briefing) -> int:
    """Count the pixels at a frame's edge that stay under 1/200 of its peak, such as a Gabor's tails."""
    frames = np.concatenate([each.reshape(-1, *each.shape[-2:]) for each in (briefing.examples, briefing.usual)])
    peaks = np.abs(frames).max(axis=0)
    drawn = np.flatnonzero(np.maximum(peaks.max(axis=0), peaks.max(axis=1)) >= peaks.max() / 200)
    return int(min(drawn[0], len(peaks) - 1 - drawn[-1]))


class _Skill:
    def __init__(self, observer: NetworkObserver, briefing: Briefing) -> None:
        side, margin = briefing.usual.shape[-1], _blank_margin(briefing)
        self._observer, self._intervals, self._seen = observer, briefing.intervals, slice(margin, side - margin)
        self._window = observer.window(briefing.place_deg, side - 2 * margin)
        self._learnt = observer.readout(briefing.judge)
        usual = briefing.usual.swapaxes(0, 1)
        self._usual = usual.reshape(-1, *usual.shape[2:])[: max(_REFERENCES, len(briefing.usual))]
        self._first_readout = self._fit_readout(briefing)
        faint = briefing.examples[:, briefing.strengths == _FAINT].swapaxes(0, 1)
        self._faint_examples = faint.reshape(-1, *faint.shape[2:])[:_REFERENCES]
        self._leverage = self._measure_leverage(briefing)
        self._reference: tuple[object, Tensor] | None = None
        self._waiting: list[tuple[Frames, float]] = []
        self._last = self._usual, False
        self._criterion = 0.0
        self.gain, self.noise_sd = 1.0, 1.0

    def _features(self, frames: Frames, engine: Engine | StillEngine | None = None) -> Tensor:
        engine, frames = engine or self._observer.engine, frames[..., self._seen, self._seen]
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
        return (self._differences(trials) @ self._first_readout).cpu().double().numpy()

    def _readout(self) -> Tensor:
        return self.gain * self._first_readout + self._learnt.flatten()

    @torch.no_grad()
    def answer(self, frames: Frames, rng: np.random.Generator) -> bool:
        engine = self._observer.looking
        first, *second = self._features(frames, engine)
        if not second:
            if self._reference is None or self._reference[0] is not engine:
                self._reference = engine, self._features(self._usual, engine).mean(0)
            second = [self._reference[1]]
        evidence = float((first - second[0]) @ self._readout()) - self._criterion
        if not math.isfinite(evidence):
            raise UserError("The network diverged. Lower models.network.learning_rate.")
        self._criterion += self._observer.settings.averaging_rate * evidence
        self._last = frames, evidence + rng.normal(0, self.noise_sd) > 0
        return self._last[1]

    def learn(self, feedback: Feedback | None) -> None:
        frames, said_more = self._last
        if feedback is not None:
            self._waiting.append((frames, float(said_more == (feedback == "right"))))
        if len(self._waiting) >= self._observer.settings.batch_trials:
            self._update()

    def _update(self) -> None:
        """Learn from the logistic loss of the trials that wait. The step is normalised by their features' power."""
        observer, (trials, wanted) = self._observer, map(np.array, zip(*self._waiting, strict=True))
        differences, self._waiting = self._differences(trials), []
        evidence = differences @ self._readout() - self._criterion
        loss = functional.binary_cross_entropy_with_logits(evidence, upload(wanted.astype(np.float32), observer.device))
        if not (power := float(differences.detach().square().sum(1).mean())):
            return
        rate, share = observer.settings.learning_rate * len(trials) / power, observer.settings.readout_share
        layer_rate = rate * (1 - share) / (self.gain**2 * self._leverage) if self._leverage else 0
        more, less = (self._features(self._faint_examples) @ self._readout()).mean(0)
        most = observer.settings.most_growth * len(trials)
        observer.step(loss, more - less, self._learnt, rates=(rate * share, layer_rate), most=most)
