"""How far the model can be trusted. `docs/timing-model.md` has the method."""

# Of variants that the fit had not seen and that came out closer than this, a third were misranked.
TIE_MARGIN = 0.05
