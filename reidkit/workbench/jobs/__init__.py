"""From experiments to finished runs: the plan, the training of one job, worker processes and Slurm."""
