# Train on a few labelled lines, and predict facies for the whole survey.
field: seismic
name: seismic-default
seed: 0
init:                          # a registered model to fine-tune

data:                          # SEG-Y, an npy volume, or a directory of sections
labels:                        # a volume, sections or horizons: a file, directory, glob or list
test:                          # labelled lines to hold out and score, such as inline_130,xline_327
output:                        # a new directory for the survey's classes, entropy and horizons

network: {kind: compact, filters: 24, batch: 4, rate: 0.005, decay: 0.2, steps: 200, epochs: 30}
dice: [0.3]                    # weight of the Dice loss; with several, Tune selects one
lines: 128                     # maximum number of training lines, evenly subsampled
review: 0.8                    # entropy in bits above which a sample is flagged for review
workers: 1
