#!/usr/bin/env bash
# One Slurm job for each participant, then the group level once they have all ended.
#   examples/slurm_array.sh BIDS_DIR OUT_DIR [voi7t options...]
# For the container: VOI7T="singularity run --cleanenv -B /data voi7t.sif"
set -euo pipefail

bids=$(realpath "$1")
mkdir -p "$2/logs"
out=$(realpath "$2")
shift 2
cpus=${CPUS:-2}
mem_gb=${MEM_GB:-8}
read -ra voi7t <<<"${VOI7T:-voi7t}"

labels=()
for folder in "$bids"/sub-*/; do labels+=("$(basename "$folder")"); done
# Quoted for the job's shell, so that paths with spaces stay whole.
start=$(printf '%q ' "${voi7t[@]}" "$bids" "$out")
options=$(printf '%q ' --nprocs "$cpus" --mem-gb "$mem_gb" "$@")
submit=(sbatch --parsable --cpus-per-task "$cpus" --mem "${mem_gb}G" --time 2:00:00)

array=$("${submit[@]}" --array "0-$((${#labels[@]} - 1))" --output "$out/logs/%A_%a.txt" <<JOB
#!/usr/bin/env bash
labels=($(printf '%q ' "${labels[@]}"))
$start participant $options --participant-label "\${labels[SLURM_ARRAY_TASK_ID]}"
JOB
)
# After any outcome, since a failed registration is for the group level to report. Naming everyone
# makes it refuse people whose jobs stopped for any other reason.
"${submit[@]}" --dependency "afterany:${array%%;*}" --output "$out/logs/%j_group.txt" <<JOB
#!/usr/bin/env bash
$start group $options --participant-label $(printf '%q ' "${labels[@]}")
JOB
