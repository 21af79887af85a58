# Train a failure-stage model on videos of compression tests, for whole-video and causal prediction.
field: fracture
name: fracture-default
seed: 0
init:                          # a registered model to fine-tune

data:                          # a directory of videos, each with its load curve or stage times
offset_s: 0                    # the video's time when the machine's clock reads 0
diameter:                      # for curves of load and displacement: with length, or width, depth and length
every_s: 1                     # the sampling interval in seconds

folds: 6
model: {kind: joint}           # lists, such as width: [16, 32], define a grid search
workers: 1
