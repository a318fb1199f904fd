"""A kernel for each group of measurements, written from the description that its source gives."""
