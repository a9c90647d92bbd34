# estimo train translator.yaml --job-dir jobs/de-en --train-files train.de train.en --eval-files val.de val.en
model:
  type: translator

train:
  epochs: 10

eval:
  every_steps: 900
