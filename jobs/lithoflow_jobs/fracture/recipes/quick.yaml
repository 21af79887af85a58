# Train a failure-stage model on six synthetic videos, in about two minutes.
field: fracture
name: fracture-quick
seed: 0

generated: {videos: 6, seconds: 100, height: 360, fps: 1}
folds: 3
model: {kind: joint, steps: 200}
workers: 1
