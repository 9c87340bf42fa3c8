"""The devices of a booth. `booth` defines their interfaces, `hardware` opens real ones, and `virtual` has stand-ins."""
