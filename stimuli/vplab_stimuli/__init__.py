"""What is shown: geometry, stimuli that draw frames of contrast, and objects with their transformations."""
