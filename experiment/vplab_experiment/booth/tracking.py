"""The tracker's routine between trials: its data files, its calibration and its drift checks."""

from contextlib import suppress
from enum import Enum, auto

from vplab_participants.journals.entries import Calibrated, EdfOpened

from vplab_experiment.booth.operator import Operator
from vplab_experiment.booth.recorder import Recorder
from vplab_experiment.devices import edfs
from vplab_experiment.devices.booth import Booth, TrackerError


class _Calibration(Enum):
    """How far the tracker's gaze can be trusted."""

    UNCALIBRATED = auto()
    MAY_HAVE_DRIFTED = auto()
    CHECKED = auto()


class TrackerRoutine:
    """Keeps the tracker ready to record. In a booth that has none, it does nothing."""

    def __init__(self, booth: Booth, recorder: Recorder, operator: Operator) -> None:
        self._tracker = booth.tracker
        self._display = booth.display
        self._recorder = recorder
        self._operator = operator
        self._calibration = _Calibration.UNCALIBRATED
        self._open_file: str | None = None

    def ask_for_calibration(self) -> None:
        """Have the tracker calibrated before the next trial."""
        self._calibration = _Calibration.UNCALIBRATED

    def ask_for_drift_check(self) -> None:
        """Have the drift checked before the next trial, unless a calibration is due anyway."""
        if self._calibration is _Calibration.CHECKED:
            self._calibration = _Calibration.MAY_HAVE_DRIFTED

    @property
    def due(self) -> bool:
        """Whether a calibration or a drift check comes before the next trial."""
        return self._tracker is not None and self._calibration is not _Calibration.CHECKED

    def get_ready(self, block: int) -> None:
        """Open a data file if none is open, and calibrate or check the drift if that is due."""
        if self._tracker is None:
            return
        if self._open_file is None:
            name = edfs.new_name()
            self._tracker.open_file(name)
            self._open_file = name
            self._recorder.log(EdfOpened(name=name, block=block))
        if self._calibration is _Calibration.CHECKED:
            return
        if self._calibration is _Calibration.UNCALIBRATED:
            self._log_calibration(self._tracker.calibrate())
        elif calibration := self._tracker.check_drift():
            self._log_calibration(calibration)
        self._display.keys()  # Esc leaves the tracker's set-up, and must not also end the sitting
        self._calibration = _Calibration.CHECKED

    def _log_calibration(self, calibration: Calibrated) -> None:
        self._recorder.log(calibration)
        if calibration.warning:
            self._operator.say(calibration.warning)

    def close_file(self) -> None:
        """Close the data file if one is open, and fetch all of the session's files that are still on the tracker."""
        if self._tracker is None or self._open_file is None:
            return
        self._open_file = None
        with suppress(TrackerError):  # the fetch will then fail too, and warn of it
            self._tracker.close_file()
        for warning in edfs.fetch_pending(self._recorder.session, self._tracker, self._recorder.log):
            self._operator.say(warning)
