"""How far the model is from real chips. `docs/timing-model.md` has the method."""

# The median absolute error on the published studies, whose kernels are known, as a fraction.
PUBLISHED_ERROR = 0.014
