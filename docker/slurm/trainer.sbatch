#!/usr/bin/env bash
#SBATCH --job-name=starfeed-train
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=4
#SBATCH --mem=32G
#
# usage: sbatch trainer.sbatch FLEET_DIR COMMAND...
# The command connects with starfeed.connect(os.environ["STARFEED_ADDRESS"]).
set -euo pipefail

fleet=${1:?usage: sbatch trainer.sbatch FLEET_DIR COMMAND...}
shift
export STARFEED_ADDRESS=file:$fleet/daemons STARFEED_TOKEN_FILE=$fleet/token
export STARFEED_TLS_DIR=$fleet/tls
status=0
srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" "$@" || status=$?
scancel --name="${fleet##*/}-daemon"
exit "$status"
