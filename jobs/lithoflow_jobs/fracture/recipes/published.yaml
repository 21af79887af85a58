# The LSTM of Tao, Xu, Wang and Wang on one area series, with a grid search over the series.
field: fracture
name: fracture-published
seed: 0
init:

data:
offset_s: 0
every_s: 1

folds: 6                       # with six videos, each fold trains on five and tests on one
model:
  kind: lstm
  series: [crack, biotite, quartz, feldspar]
  rate: [0.001, 0.005, 0.01]
  epochs: [100, 200]
  output: softmax              # or sigmoid
  width: 32                    # the publication does not state it
workers: 1
