"""The band-split family: RoFormers, conformers and Mamba."""
