"""What happens to an observer: tasks, procedures, stages, schedules and attempts. No files, and no screen."""
