trainingInput:
  hyperparameters:
    goal: MAXIMIZE
    hyperparameterMetricTag: auc
    algorithm: GRID_SEARCH
    maxTrials: 2
    params: [{parameterName: train.batch_size, type: DISCRETE, discreteValues: [10, 40]}]
