#!/usr/bin/env bash
#SBATCH --job-name=starfeed
#SBATCH --nodes=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=16G
#SBATCH --requeue
#SBATCH --open-mode=append
#
# usage: sbatch [--array=1-N] feeder.sbatch FLEET_DIR CONFIG
# A daemon on a CPU node. `submit` starts some; more may join at any time.
set -euo pipefail

fleet=${1:?usage: sbatch feeder.sbatch FLEET_DIR CONFIG}
status=0
trap : TERM # Slurm signals the daemon too, which then drains.
STARFEED_TOKEN_FILE=$fleet/token STARFEED_TLS_DIR=$fleet/tls \
  starfeed serve "$2" --set listen=0.0.0.0:0 --announce "$fleet/daemons/" || status=$?

# Slurm requeues the job if its node fails, and this does if the daemon alone has. With status 2 it
# has refused the config or the data, and would do so again.
if ((status != 0 && status != 2 && ${SLURM_RESTART_COUNT:-0} < 5)); then
  scontrol requeue "${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}${SLURM_ARRAY_TASK_ID:+_$SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
