"""The models: two replications with neural networks, the model observers, and the sweeps that run them.

`replications` has the studies of the two papers, and `observers` the models that take the same course as people.
`networks` has the two-stream network, which both use, and `sweep` runs their jobs on this machine or under Slurm.
"""
