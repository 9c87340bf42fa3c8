"""What happens to an observer: tasks, procedures, stages and sessions. Nothing here touches a file or a screen."""
