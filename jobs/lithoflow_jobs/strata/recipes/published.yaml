# A grid search over the sequence models and sample classifiers of Liu and Wang.
field: strata
name: strata-published
seed: 0
init:

data:
layers:
label:
crs:
output:

thinnest_m: 0
folds: 5                       # each fold is an 80:20 split
soundings:
  kind: [rnn, lstm, gru, transformer]
  epochs: [120, 175]
  width: 64                    # width, rate, dropout and decay are not published
  rate: 0.003
  dropout: 0.1
  decay: 0.00001
  rounding_mpa: 0.1
samples:
  kind: [knn, bayes, tree, forest, svm, mlp]
  neighbours: [4, 5, 6]
  scaling: [standard, range]
  weights: [{}, {easting: 0.5, northing: 0.5, depth: 2}]
  distance_m: none             # or a list, such as [none, 500]
  words: false                 # true adds the logger's colour and soil name, as published
workers: 1
