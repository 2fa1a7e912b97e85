#!/usr/bin/env bash
#SBATCH --job-name=starfeed-train
#SBATCH --nodes=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#
# usage: sbatch beside.sbatch CONFIG COMMAND...
# One daemon beside the trainer, for all of its ranks, over shared memory. The command connects with
# starfeed.connect(os.environ["STARFEED_ADDRESS"]).
set -euo pipefail

config=${1:?usage: sbatch beside.sbatch CONFIG COMMAND...}
shift
folder=$(mktemp -d /tmp/starfeed.XXXXXX) # Only this user can enter it.
export STARFEED_ADDRESS=unix:$folder/socket
mkfifo "$folder/ready"

# It serves all tasks, so it is not held to the CPUs of one.
env -u SLURM_CPUS_PER_TASK starfeed serve "$config" --set "listen=$STARFEED_ADDRESS" >"$folder/ready" &
daemon=$!
trap 'kill "$daemon" 2>/dev/null && wait "$daemon"; rm -rf "$folder"' EXIT
read -r _ <"$folder/ready" # Fails if the daemon refuses the config or the data.
"$@"
