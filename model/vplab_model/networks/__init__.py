"""The two-stream network: its backbones, weights and engines, and the devices that compute it."""
