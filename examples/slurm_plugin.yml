# voi7t BIDS_DIR OUT_DIR participant --nprocs 1 --use-plugin examples/slurm_plugin.yml
plugin: SLURM
plugin_args:
  sbatch_args: --cpus-per-task 1 --mem 6G --time 1:00:00
  max_jobs: 50
