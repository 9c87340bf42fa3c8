"""Engines that compute AlexNet's exact responses faster than torchvision's layers do. Start at `fast.py`."""
