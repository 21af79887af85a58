# Train on six lines of a synthetic, faulted survey, in about a minute.
field: seismic
name: seismic-quick
seed: 0

generated: [96, 128, 128]      # inlines, crosslines and samples
output:                        # a new directory for the survey's classes, entropy and horizons

network: {kind: compact, filters: 12, batch: 4, rate: 0.01, steps: 100, epochs: 12}
dice: [0, 0.5]                 # Tune selects the weight of the Dice loss
search_epochs: 2
workers: 1
