format_version: 1
input:
  trim: true
  on_bad_row: error
model:
  type: translator
  layers: 1
  width: 8
  heads: 2
  beam_width: 2
  hidden_units: 16
  vocabulary_size: 4000
  max_length: 12
  translations: 2
  dropout: 0.1
  label_smoothing: 0.1
  optimizer: {type: adam, learning_rate: 0.01, beta_1: 0.9, beta_2: 0.999, epsilon: 0.0000001}
  source_vocabulary: [H, a, d, e, i, "n", o, r, s, t, u, "▁", ei, "▁ei", "▁ein", Ha, us, "▁Ha", "▁Haus", ot, rot, "▁rot", nd, und, "▁und"]
  target_vocabulary: [a, d, e, h, "n", o, r, s, u, "▁", "▁a", ho, se, use, "▁ho", "▁house", ed, red, "▁red", nd, "▁and"]
train:
  batch_size: 16
  max_steps: 35
  shuffle: true
  shuffle_buffer: 65536
  seed: 0
  cache_mb: 256
  keep_checkpoint_max: 5
  save_summary_steps: 100
eval:
  serving_input: tensors
  batch_size: 16
