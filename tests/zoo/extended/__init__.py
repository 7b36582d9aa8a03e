"""`Tuned` with the kinds and the ops of masks, indices and layers; and the faults planted in it."""
