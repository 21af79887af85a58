# Train a 4x super-resolution model on synthetic micrographs, in about a minute.
field: micrograph
name: micrograph-quick
seed: 0

generated: {images: 8, shape: [384, 384]}
scale: 4

network: {kind: compact, steps: 100, epochs: 10, variants: 0, generated: 0}
workers: 1
