cores: 4
memory_gb: 16
gpus: []
