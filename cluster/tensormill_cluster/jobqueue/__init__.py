"""Workers that are jobs of Slurm, PBS, LSF, Grid Engine or HTCondor."""
