# Creates the input files that the manual's commands assume.
adastep tune --no-report --method gc
adastep sample --count 4 --out train/
python -m zipfile -c train.zip train
python -c "import numpy as np; np.save('z.npy', np.random.default_rng(0).standard_normal((2, 1, 28, 28), np.float32))"
