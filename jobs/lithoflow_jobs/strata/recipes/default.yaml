# Train on the logged holes of a site, and predict the layers of the other holes.
field: strata
name: strata-default
seed: 0
init:                          # a registered model to fine-tune

data:                          # soundings, samples, holes and layers: a file, directory, glob pattern or list
layers:                        # corrected layers, which replace those in data for each hole they contain
label:                         # the column, or AGS heading, that contains the stratum names
columns:                       # headers that are not recognised, as in {depth_m: Tiefe, qc_kpa: Spitze}
crs:                           # the coordinate reference system, such as EPSG:27700, if the files declare none
output:                        # a new directory for the layers of all holes and the review list

order:                         # the strata from top to bottom; by default inferred from the logs
thinnest_m: 0.2
review: 0.6                    # layers with a lower confidence are listed for review
folds: 5

soundings: {kind: tagger}      # lists, such as width: [32, 64], define a grid search
samples: {kind: tagger}
workers: 1
