"""A session in the booth, from the checks of the rig to the last trial.

`run` opens the devices and starts a `sitting`, which shows the screens between trials. It hands each trial to `engine`,
where `gaze_monitor` follows the eyes.
"""
