input: {train_files: [words.de, words.en]}
model: {type: translator, layers: 1, width: 8, heads: 2, max_length: 12, beam_width: 2,
        optimizer: {type: adam, learning_rate: 0.01}}
train: {batch_size: 16, max_steps: 35}
