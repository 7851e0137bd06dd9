#!/bin/bash
# Runs a build's driver as a Slurm job, for sites that end long processes on a login node.
# Give it what you would give tensormill:
#
#   sbatch slurm-driver.sbatch build PIPELINE --out-dir OUT --cluster slurm.toml --workers 100
#
# Shortly before its own walltime it stops the build and requeues itself, and the build resumes.
#
#SBATCH --job-name=tensormill-driver
#SBATCH --time=04:00:00
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --output=tensormill-%j.log
#SBATCH --open-mode=append
#SBATCH --requeue
##SBATCH --partition=compute
##SBATCH --account=my-project

# sbatch passes your environment on. If tensormill is not on its PATH, set it up here:
# module load python
# source ~/envs/mill/bin/activate

# Slurm's own warning (--signal) may come a minute early, so the time left is counted here. 0 is no limit.
run_s=0
if ends_at=$(SLURM_TIME_FORMAT=%s squeue --noheader --jobs "$SLURM_JOB_ID" --format %e) && [[ $ends_at =~ ^[0-9]+$ ]]; then
    left_s=$((ends_at - $(date +%s)))
    run_s=$((left_s - (left_s / 4 < 120 ? left_s / 4 : 120)))
fi

# SIGTERM makes the build cancel its workers' jobs and let go of the output folder.
# After scancel, the trap keeps this script alive until then, since Slurm kills what a finished script leaves.
trap : TERM
timeout --foreground --signal=TERM "$run_s" tensormill "$@"
status=$?

if [ "$status" -eq 124 ]; then
    echo "the walltime is near: requeueing job $SLURM_JOB_ID"
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
